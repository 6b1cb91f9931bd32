"""The last resort: reading values out of a wreck whose own history cannot be joined any more."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crdtd.document import reading
from crdtd.document.document import Document
from crdtd.lattice import slots
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import Cell, Vector, covers
from crdtd.lattice.slots import Slot
from crdtd.replica.state import State
from crdtd.safety.rebuilding import typed_value
from crdtd.safety.wreck import Wreck
from crdtd.store import rewrite
from crdtd.store.database import Damaged, Database
from crdtd.store.page import Page, unpack
from crdtd.store.pages import Pages
from crdtd.store.tree import EMPTY, Tree

_FIRST: Slot = "", ""
_LAST: Slot = "\U0010ffff", ""


class Remnant(NamedTuple):
    doc: str
    value: Any
    whole: bool
    """No lost page overlaps it."""
    replaces: bool
    """Putting it in place would undo no edit that its author had not seen."""


@dataclass
class Remains:
    remnants: list[Remnant] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    holes: list[tuple[Slot, Slot]] = field(default_factory=list)
    """The ranges of slots, each after its first and through its second, on lost pages."""
    unjoined: Vector = field(default_factory=dict)
    """How far the wreck goes, for each replica of which the live state has less."""


def find(wreck: Wreck, live: State) -> Remains:
    """Read each document that has writes which the live state has not seen."""
    remains, known = Remains(), live.context.vector
    snapshot = next(iter(wreck.snapshots), None)
    # If all that the wreck's pages held is back, the live tree stands in for them.
    unhealed = snapshot if snapshot and not covers(known, snapshot.context().vector) else None
    seen = dict(unhealed.context().vector if unhealed else known)
    deltas: dict[str, list[bytes]] = {}
    docs = set()
    for entry in wreck.entries(snapshot.since if snapshot else 0):
        if entry.last > seen.get(entry.replica, 0):
            seen[entry.replica] = entry.last
            deltas.setdefault(entry.doc, []).append(entry.delta)
            docs |= {entry.doc} if entry.last > known.get(entry.replica, 0) else set()
    if not (unhealed or docs):
        return remains
    remains.unjoined = {
        author: last for author, last in seen.items() if last > known.get(author, 0)
    }
    old = now = live.fold_aside()
    if unhealed:
        leaves = list(_leaves(wreck.pages, unhealed.root, _FIRST, _LAST, remains.holes))
        for row in (row for leaf in leaves for row in leaf.rows()):
            if _has_news(row[0], unpack(*row[2:]), known):
                docs.add(slots.unqualify(row[0])[0])
        old = _patched(leaves, remains.holes, now, docs)
    for doc in sorted(docs):
        try:
            _read(remains, Cells(doc, old, {}), deltas.get(doc, []), now, seen)
        except Exception:  # facts with gaps between them can break any rule of a document
            remains.lost.append(doc)
    return remains


def _read(remains: Remains, cells: Cells, deltas: list[bytes], now: Tree, seen: Vector) -> None:
    doc = cells.doc
    root, prefix = (slots.qualify(doc, slots.ROOT_SECTION), ""), slots.body_prefix(doc)
    whole = not any(
        after < root <= last or after[0][: len(prefix)] <= prefix <= last[0]
        for after, last in remains.holes
    )
    for delta in deltas:
        cells.apply(Delta.load(delta))
    value, present = typed_value(Document(cells)), typed_value(Document(Cells(doc, now, {})))
    unchanged = not any(_has_news(section, cell, seen) for section, _, cell in _cells_of(now, doc))
    replaces = unchanged and (whole or present is reading.MISSING)
    if value is reading.MISSING and not whole:
        remains.lost.append(doc)
    elif value != present and (replaces or value is not reading.MISSING):
        remains.remnants.append(Remnant(doc, value, whole, replaces))


def _leaves(
    pages: Pages, digest: bytes, after: Slot, last: Slot, holes: list[tuple[Slot, Slot]]
) -> Iterator[Page]:
    if not digest:
        return
    try:
        page = pages.read(digest)
    except Damaged:
        holes.append((after, last))
        return
    if not page.level:
        yield page
    for row in page.rows() if page.level else ():
        yield from _leaves(pages, row[2], after, row[:2], holes)
        after = row[:2]


def _has_news(section: str, cell: Cell, seen: Vector) -> bool:
    runs = slots.unqualify(section)[1][0] in slots.RUN_TABLES
    return any(f[0] + (f[3] - 1 if runs else 0) > seen.get(f[1], 0) for f in cell)


def _cells_of(tree: Tree, doc: str) -> Iterator[tuple[str, str, Cell]]:
    yield from tree.items(slots.qualify(doc, slots.ROOT_SECTION))
    yield from tree.items(slots.body_prefix(doc))


def _patched(
    leaves: list[Page], holes: list[tuple[Slot, Slot]], live: Tree, docs: set[str]
) -> Tree:
    """Return a scratch tree of some documents, with what the live one has in place of the holes."""
    rows = [row for leaf in leaves for row in leaf.rows() if slots.unqualify(row[0])[0] in docs]
    rows += (
        rewrite.change(section, key, cell)
        for doc in docs
        for section, key, cell in _cells_of(live, doc)
        if any(after < (section, key) <= last for after, last in holes)
    )
    return rewrite.rewrite(Tree(Pages(Database(None)), EMPTY), sorted(rows, key=lambda r: r[:2]))
