"""Takes what collection removed out of the past too, in a store that keeps no history.

Otherwise every version before the collection would hold it for another base window. None of them
shows it, so they all read as they did and still serve as bases.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from crdtd.document import garbage
from crdtd.errors import StaleBase
from crdtd.lattice import slots
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import Cell, Edit, apply_edit, edit_between
from crdtd.lattice.slots import ANCHOR, MOVES, ORIGINS, Slot
from crdtd.replica import past
from crdtd.replica.replica import Replica
from crdtd.replica.views import OLDEST_BASE
from crdtd.store import rewrite
from crdtd.store.log import Entry
from crdtd.store.tree import Tree

_FEW_SLOTS = 1000
"""Beyond this many, it is quicker to scrub one snapshot and carry the others' differences over."""


class _Dead(NamedTuple):
    facts: Cell
    blanked: bool
    """They stay, with nulls for values."""

    def taken_from(self, section: str, cell: Cell) -> Cell:
        if self.blanked:
            return tuple((*fact[:2], None) if fact in self.facts else fact for fact in cell)
        return apply_edit(section, cell, edit_between(section, self.facts, ()))


class Scrubber:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._examined = self._base = 0
        self._waiting: list[int] = []
        """Collections of things that a version here still shows, as on a reader that lags."""

    def run(self) -> bool:
        """Return whether anything went. It may run in a thread, while no other tree is made."""
        replica, log = self._replica, self._replica.log
        base, folded = log.progress(OLDEST_BASE), replica.snapshot.since
        retried = [n for n in self._waiting if n > base] if base != self._base else []
        waiting = [] if base != self._base else list(self._waiting)
        entries = [entry for number in retried for entry in log.entries(number - 1, number)]
        entries += filter(_may_collect, log.entries(max(self._examined, base), folded))
        dead: defaultdict[Slot, list[_Dead]] = defaultdict(list)
        for entry in entries:
            with suppress(StaleBase):  # the log begins with it
                if not self._gather(entry, base, dead):
                    waiting.append(entry.number)
        if dead:
            self._scrub_snapshots(dead, entries[-1].number)
        shortened = [entry for entry in entries if entry.delta and self._shorten(entry)]
        self._examined, self._base, self._waiting = folded, base, waiting
        return bool(dead or shortened)

    def _gather(self, entry: Entry, base: int, dead: defaultdict[Slot, list[_Dead]]) -> bool:
        """Add what an entry collected and no version shows. Returns whether that is all of it."""
        replica, number, complete = self._replica, entry.number, True
        stable = replica.snapshot_at(base).context().vector
        everything = replica.snapshot.context().vector
        docs = [entry.doc] if entry.doc else past.documents_changed(replica, number - 1, number)
        for doc in docs:
            before, after = (past.cells_at(replica, doc, n) for n in (number - 1, number))
            if not (collected := dict(_collected(garbage.find(before, everything), before, after))):
                continue
            # Dead in the oldest version, and not revived on the way from there.
            oldest = past.cells_at(replica, doc, base)
            proofs = [garbage.find(cells, stable) for cells in (oldest, before)]
            for (section, key), found in collected.items():
                if all(_holds(proof, section, key, found) for proof in proofs):
                    dead[slots.qualify(doc, section), key].append(found)
                else:
                    complete = False
        return complete

    def _scrub_snapshots(self, dead: dict[Slot, list[_Dead]], through: int) -> None:
        replica, pages = self._replica, self._replica.pages
        scrubbed, last = [], None
        try:
            for snapshot in (s for s in replica.log.snapshots() if s.since < through):
                tree = Tree(pages, snapshot.root)
                if last and len(dead) > _FEW_SLOTS:
                    start, cells = last[1], [(*row[:2], row[3]) for row in last[0].diff(tree)]
                else:
                    start = tree
                    cells = [(*slot, cell) for slot in sorted(dead) if (cell := tree.get(*slot))]
                last = tree, rewrite.rewrite(start, (_change(*row, dead) for row in cells))
                pages.save()
                scrubbed.append(snapshot._replace(root=last[1].root))
        finally:
            pages.discard_unsaved()
        with replica.database.transaction():
            for snapshot in scrubbed:
                replica.log.add_snapshot(snapshot)

    def _shorten(self, entry: Entry) -> bool:
        """Drop a delta's edits that now do nothing: they name map keys and sets' elements."""
        replica, delta = self._replica, Delta.load(entry.delta)
        before = past.cells_at(replica, entry.doc, entry.number - 1)
        kept: defaultdict[str, dict[str, Edit]] = defaultdict(dict)
        shortened = False
        for section, key, edit in delta.edits():
            cell = before.get(section, key)
            if section[0] == ANCHOR or apply_edit(section, cell, edit) != cell:
                kept[section][key] = edit
            else:
                shortened = True
        if shortened:
            with replica.database.transaction():
                replica.log.abridge(entry, Delta.build(delta.header, kept).encoded)
        return shortened


def _may_collect(entry: Entry) -> bool:
    """Large collections, and those that a repair brought, are jumps."""
    return not entry.delta or not Delta.load(entry.delta).header.changes


def _collected(found: garbage.Garbage, before: Cells, after: Cells) -> Iterator[tuple[Slot, _Dead]]:
    """Yield the garbage that went, but for the positions and places of things that remain."""
    candidates = [(slot, _Dead(facts, blanked=False)) for slot, facts in found.facts.items()]
    candidates += [(slot, _Dead(before.get(*slot), blanked=True)) for slot in found.blanks]
    for (section, key), dead in candidates:
        if section[0] == ANCHOR or (section in (MOVES, ORIGINS) and after.get(MOVES, key)):
            continue
        cell = after.get(section, key)
        if dead.taken_from(section, cell) == cell:
            yield (section, key), dead


def _holds(found: garbage.Garbage, section: str, key: str, dead: _Dead) -> bool:
    if dead.blanked:
        return (section, key) in found.blanks
    there = _Dead(found.facts.get((section, key), ()), blanked=False)
    return not there.taken_from(section, dead.facts)


def _change(section: str, key: str, cell: Cell, dead: dict[Slot, list[_Dead]]) -> rewrite.Change:
    for found in dead.get((section, key), ()):
        cell = found.taken_from(slots.unqualify(section)[1], cell)
    return rewrite.change(section, key, cell)
