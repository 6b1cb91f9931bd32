"""Earlier states: a snapshot, and the log replayed from there. Safe to use from a thread."""

from collections.abc import Iterator

from crdtd.errors import StaleBase
from crdtd.lattice import slots
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import Edit, edit_between
from crdtd.replica.replica import Replica
from crdtd.replica.state import differences
from crdtd.store.log import ANY_DOCUMENT, Entry
from crdtd.store.tree import Tree


def forgotten() -> StaleBase:
    return StaleBase(
        "This device no longer keeps that version. Read the document again, "
        "or raise `base_window` and `history` in config.toml to keep versions longer."
    )


def is_logged_since(replica: Replica, number: int) -> bool:
    """Tell whether the log still has every entry after a number."""
    return number + 1 >= (replica.log.first_number() or replica.durable + 1)


def first_logged(replica: Replica) -> int:
    """Return the number of the state from which on every version is known."""
    trimmed = (replica.log.first_number() or replica.durable + 1) - 1
    return trimmed and replica.log.first_snapshot_since(trimmed)


def cells_at(replica: Replica, doc: str, number: int) -> Cells:
    """Return a document as it was at a committed number."""
    snapshot = replica.snapshot_at(number)
    cells = Cells(doc, Tree(replica.pages, snapshot.root), {})
    seen = snapshot.context().vector if snapshot.since < snapshot.number else {}
    for entry in replica.log.entries(snapshot.since, number, doc):
        if not entry.delta and entry.number > snapshot.number:
            raise forgotten()  # only the jump's own snapshot could tell what it did
        if entry.last > seen.get(entry.replica, 0):
            cells.apply(Delta.load(entry.delta))
    # Checked last, since upkeep may have trimmed the log, or dropped or scrubbed the snapshot.
    complete = snapshot.since == number or is_logged_since(replica, snapshot.since)
    if not complete:
        raise forgotten()
    if replica.snapshot_at(snapshot.number) != snapshot:
        return cells_at(replica, doc, number)
    return cells


def edits_of(replica: Replica, entry: Entry, doc: str) -> Iterator[tuple[str, str, Edit]]:
    """Yield what an entry did to a document."""
    if entry.delta:
        yield from Delta.load(entry.delta).edits()
        return
    old, new = (cells_at(replica, doc, number) for number in (entry.number - 1, entry.number))
    for section, key, cell in differences(old, new):
        yield section, key, edit_between(section, old.get(section, key), cell)


def documents_changed(replica: Replica, after: int, through: int) -> set[str]:
    """Return at least the documents that differ between two committed numbers."""
    old, new = replica.snapshot_at(after), replica.snapshot_at(through)
    trees = [Tree(replica.pages, snapshot.root) for snapshot in (old, new)]
    docs = replica.log.documents_between(after, through)
    if ANY_DOCUMENT in docs:
        docs = replica.log.documents_between(min(old.since, new.since), through) - {ANY_DOCUMENT}
        docs |= _documents_differing(*trees)
    if not is_logged_since(replica, min(after, old.since)) and after < through:
        raise forgotten()
    return docs


def _documents_differing(old: Tree, new: Tree) -> set[str]:
    if not old.root:
        return {section[1:-1] for section, _, _ in new.items(slots.DIRECTORY)}
    return {slots.unqualify(section)[0] for section, _, _, _ in old.diff(new)}
