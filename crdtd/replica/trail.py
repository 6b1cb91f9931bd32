"""The points that one replica's history passed through. Two trails show where a fork began."""

from collections.abc import Iterable
from contextlib import suppress

from crdtd.errors import StorageError
from crdtd.lattice.context import Head
from crdtd.lattice.delta import Delta
from crdtd.replica.replica import Replica
from crdtd.store.landmarks import Landmark
from crdtd.store.log import ABRIDGED

_MAX_DELTAS = 50_000
_END = -1
Step = tuple[int, int, int]
"""A head's counter and digest, and the tag of what followed it."""


def remember_fork(replica: Replica, author: int) -> None:
    """A later peer may hold neither log nor landmarks to tell the two histories apart."""
    with suppress(StorageError), replica.database.transaction():
        replica.log.set_progress(f"fork of {author}", replica.context.vector.get(author, 0))


def fork_in_snapshot(replica: Replica, heads: Iterable[Head], landmarks: list[Landmark]) -> int:
    """Return a replica of which a snapshot holds another history than we do, or 0."""
    for author, counter, *_ in heads:
        ours = replica.context.vector.get(author, 0)
        if 0 < ours < counter and replica.log.progress(f"fork of {author}") == ours:
            return author
    return replica.landmarks.contradicted_by(landmarks, replica.context.vector)


def adopt(replica: Replica, landmarks: list[Landmark]) -> None:
    """Keep the landmarks of a snapshot that has been joined."""
    held = replica.context.vector
    if landmarks := [m for m in landmarks if m.at < held.get(m.replica, 0)]:
        with suppress(StorageError), replica.database.transaction():
            replica.landmarks.add(landmarks)


def trail(replica: Replica, author: int) -> list[Step]:
    """Return the latest steps that this store can vouch for."""
    entries = replica.log.latest_of(author, _MAX_DELTAS)
    logged = (Landmark.of(Delta.load(e.delta)) for e in entries if e.previous != ABRIDGED)
    steps = {(m.at, m.digest, m.tag) for m in (*replica.landmarks.of(author), *logged)}
    if head := replica.context.heads.get(author):
        steps.add((head.counter, head.digest, _END))
    return sorted(steps)


def parting(ours: list[Step], theirs: list[Step]) -> int | None:
    """Return the counter from which two trails go different ways.

    A point that they merely share will not do: the writes after it may be shared too.
    """
    tags = {step[:2]: step[2] for step in theirs}
    return next((at for at, digest, tag in ours if tags.get((at, digest), tag) != tag), None)
