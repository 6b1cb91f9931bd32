"""Replaces a closed store with one that holds an earlier state of it, exactly as that state was.

To the join, a missing fact looks like a deletion. So a successor never starts from part of a tree:
it starts from a whole snapshot, and takes each later delta only once it has that delta's past.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from crdtd.document import conflicts, paths, reading
from crdtd.document.document import Document
from crdtd.document.put import put
from crdtd.document.requests import Delete
from crdtd.errors import Invalid
from crdtd.lattice.delta import Delta
from crdtd.replica import past
from crdtd.replica.replica import Replica
from crdtd.replica.state import differences
from crdtd.replica.trail import adopt
from crdtd.replica.writing import Action, Burst
from crdtd.safety import kept
from crdtd.safety.wreck import Wreck
from crdtd.space.opening import open_replica
from crdtd.store.database import Damaged
from crdtd.store.landmarks import Landmarks
from crdtd.store.log import ABRIDGED, ANY_DOCUMENT, Entry, Snapshot
from crdtd.store.pages import Pages
from crdtd.store.tree import Tree

ENTRIES_PER_COMMIT = 200


class Rewritten(NamedTuple):
    docs: int
    copies: list[str]
    """New documents that hold the values which had lost a conflict."""


def replay(replica: Replica, entries: Iterable[Entry]) -> None:
    """Apply those deltas that the replica lacks and has the past of."""
    context = replica.context
    whole = (entry for entry in entries if entry.previous != ABRIDGED)
    deltas = (Delta.load(e.delta) for e in whole if e.last > context.vector.get(e.replica, 0))
    for delta in deltas:
        if delta.is_ready_for(context) and not delta.contradicts(context):
            replica.apply([delta])
    replica.commit()


def becoming(doc: str, value: Any) -> Action:
    """Return the edit that gives a document a typed value, or removes it if that is `MISSING`."""
    if value is reading.MISSING:
        return Delete(doc=doc).run
    return partial(put, path=(), value=value, exact_types=True)


def typed_value(document: Document) -> Any:
    return reading.get(document, (), True) if reading.exists(document) else reading.MISSING


def name_for_copy(replica: Replica, doc: str) -> str:
    names = (f"{doc[:200]}.recovered{'' if n == 1 else n}" for n in count(1))
    return next(name for name in names if not reading.exists(replica.document(name)))


@contextmanager
def _successor(
    path: Path,
    device: str,
    base: tuple[Pages, Snapshot | None],
    entries: Iterator[Entry],
    clients: list[tuple[str, int]],
) -> Iterator[Replica]:
    replica, (pages, snapshot) = open_replica(path, device), base
    with closing(replica.database):
        if snapshot and snapshot.number:
            replica.pages.copy_from(pages, snapshot.root)
            replica.jump(0, Tree(replica.pages, snapshot.root), snapshot.context())
            with suppress(Damaged):
                adopt(replica, Landmarks(pages.database).within(replica.context.vector))
        while batch := list(islice(entries, ENTRIES_PER_COMMIT)):
            replay(replica, batch)
        for client, seq in clients:
            replica.set_seq(client, seq)
        yield replica
        replica.commit()


def after_damage(store: Path, device: str) -> Path:
    """Return where the damaged file is kept. What cannot be taken yet is left to `salvage`."""
    name = kept.new_name(store, kept.DAMAGED)
    with kept.replacing(store, name) as draft:
        kept.reseal_wal(name)
        with closing(Wreck(name)) as wreck:
            snapshot = next((s for s in wreck.snapshots if wreck.is_whole(s.root)), None)
            entries = wreck.entries(snapshot.since if snapshot else 0)
            with _successor(draft, device, (wreck.pages, snapshot), entries, wreck.clients()):
                return name


def after_fork(store: Path, device: str, author: int, shared: int) -> Rewritten:
    """Drop what follows from an author's counters beyond `shared`, and write it anew.

    The new edits are concurrent with the other side's, so the two merge.
    """
    with kept.replacing(store, kept.new_name(store, kept.FORKED)) as draft:
        old = open_replica(store, device)
        with closing(old.database):
            snapshot = _before_fork(old, author, shared)
            entries = old.log.entries(snapshot.since, old.number)
            common = (e for e in entries if e.replica != author or e.last <= shared)
            clients = old.database.intact_clients()
            with _successor(draft, device, (old.pages, snapshot), common, clients) as new:
                docs = sorted(past.documents_changed(old, snapshot.number, old.number))
                followed = [doc for doc in docs if _follow(new, old.document(doc))]
                copies = (_save_losers(new, old.document(doc)) for doc in followed)
                return Rewritten(len(followed), [name for name in copies if name])


def afresh(store: Path, device: str) -> Rewritten:
    """Start from nothing, for peers to fill."""
    with kept.replacing(store, kept.new_name(store, kept.FORKED)) as draft:
        old = open_replica(store, device)
        with closing(old.database):
            clients = old.database.intact_clients()
            with _successor(draft, device, (old.pages, None), iter(()), clients):
                return Rewritten(sum(1 for _ in old.live_state().names()), [])


def _before_fork(old: Replica, author: int, shared: int) -> Snapshot:
    snapshots = [old.snapshot_at(0), *old.log.snapshots()]
    snapshot = [s for s in snapshots if s.context().vector.get(author, 0) <= shared][-1]
    # A repair mixes others' edits with the forked ones, and writing those again would double them.
    repaired = old.log.first_change(ANY_DOCUMENT, snapshot.number)[0]
    abridged = any(e.previous == ABRIDGED for e in old.log.entries(snapshot.since, old.number))
    if not past.is_logged_since(old, snapshot.since) or repaired or abridged:
        raise untraceable()
    return snapshot


def untraceable() -> Invalid:
    return Invalid(
        "This device's history does not show where the fork began, so nothing was changed. Run "
        "this on the other side, or see 'A forked device' in the reliability manual."
    )


def _follow(new: Replica, document: Document) -> bool:
    doc, value = document.cells.doc, typed_value(document)
    if not any(differences(new.document(doc).cells, document.cells)):
        return False
    if value is not reading.MISSING or reading.exists(new.document(doc)):
        _write(new, doc, value)
    return True


def _write(replica: Replica, doc: str, value: Any) -> None:
    burst = Burst(replica, doc)
    burst.run(becoming(doc, value))
    burst.finish()


def _losers(document: Document) -> dict[str, list[Any]]:
    return {
        paths.render(path): [reading.read(document, fact[2], True) for fact in rivals[1:]]
        for path, rivals in conflicts.find(document)
    }


def _save_losers(new: Replica, old: Document) -> str | None:
    """One author's edits cannot conflict with each other, so these need a document of their own."""
    remaining = _losers(new.document(old.cells.doc))
    gone = {
        path: missing
        for path, values in _losers(old).items()
        if (missing := [value for value in values if value not in remaining.get(path, ())])
    }
    if not gone:
        return None
    _write(new, name := name_for_copy(new, old.cells.doc), gone)
    return name
