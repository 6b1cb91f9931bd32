"""The points that one replica's history passed through. Two trails show where a fork began."""

from collections.abc import Iterable
from contextlib import suppress

from crdtd.errors import StorageError
from crdtd.lattice.context import Head
from crdtd.lattice.delta import Delta
from crdtd.replica.replica import Replica

_MAX_DELTAS = 50_000
_MAX_SNAPSHOTS = 200


def remember_fork(replica: Replica, author: int) -> None:
    """A peer that got the other history as pages has no log to tell the two apart. We must."""
    with suppress(StorageError), replica.database.transaction():
        replica.log.set_progress(f"fork of {author}", replica.context.vector.get(author, 0))


def known_fork(replica: Replica, heads: Iterable[Head]) -> int:
    """Return a replica that forked where we stand, and that these heads would take further."""
    for author, counter, *_ in heads:
        ours = replica.context.vector.get(author, 0)
        if 0 < ours < counter and replica.log.progress(f"fork of {author}") == ours:
            return author
    return 0


def trail(replica: Replica, author: int) -> list[tuple[int, int]]:
    """Return the latest counters and digests that this store can vouch for."""
    # Large writes skip the log, and leave a snapshot each.
    contexts = [snapshot.context() for snapshot in replica.log.snapshots()[-_MAX_SNAPSHOTS:]]
    heads = (context.heads.get(author) for context in (*contexts, replica.context))
    points = {(head.counter, head.digest) for head in heads if head}
    for entry in replica.log.latest_of(author, _MAX_DELTAS):
        header = Delta.load(entry.delta).header
        points.add((header.previous, header.previous_digest))
    return sorted(points)
