"""Where each object is, and whether it is there at all: moves and revival.

An object normally shows because a link in its parent names it. One that was moved or removed has
no link. It *floats* at its placement for as long as some mark beneath it is listed in none of its
graves. Moving an object marks it, so one rule covers both.

A device that collection did not wait for may edit an object that has been collected. What is left
of such a *stray* has no origin, and floats at the root, behind any value there.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from crdtd.lattice import objects
from crdtd.lattice.cells import Cells
from crdtd.lattice.facts import Cell, Dot, Fact
from crdtd.lattice.slots import GRAVES, MARKS, MOVES, ORIGINS, ROOT, ROOT_PLACE, Place

Lineage = dict[str, Fact]
"""The placements in force from an object up to the root. Empty if it has no way there."""

_STRAY: Cell = ((0, 0, ROOT_PLACE),)


def place_of(placement: Fact) -> Place:
    return placement[2][0], placement[2][1]


def _has_any(cells: Cells, section: str) -> bool:
    return bool(cells.overlay.get(section)) or cells.has_stored(section)


def is_needed(cells: Cells) -> bool:
    return _has_any(cells, GRAVES) or _has_any(cells, MOVES)


class _Revival(NamedTuple):
    """Why an object floats, kept so that each later edit need not search beneath it again."""

    graves: Cell
    listed: frozenset[Dot]
    witness: str
    """An object beneath it with a mark that is not listed."""


class Outline:
    def __init__(
        self, cells: Cells, disturb: Callable[[Place], None], displace: Callable[[str], None]
    ) -> None:
        """The callbacks come just before a change to what a place shows, or where an object is."""
        self._cells = cells
        self._disturb = disturb
        self._displace = displace
        self.moves = cells.scan(MOVES, free=True)
        self.floating: dict[str, Fact] = {}
        self.afloat: dict[str, dict[str, set[str]]] = {}
        """The floating objects by container, then key."""
        # From each container to the children that may lead to a mark. Only ever grows.
        self._trails: dict[str, set[str]] = {}
        self._unsettled: set[str] = set()
        self._revivals: dict[str, _Revival] = {}
        self.active = False
        """False until something is moved or removed; most documents never pay for the rest."""
        if self.moves or _has_any(cells, GRAVES):
            self.activate()

    def activate(self) -> None:
        if not self.active:
            self.active = True
            self._unsettled.update(self._cells.scan(MARKS, free=True))
            self.settle()

    def before_write(self, section: str, obj: str, cell: Cell) -> None:
        """Take note of a mark, grave, move or origin that is about to be stored."""
        if section == ORIGINS and not (self.active and (not cell or obj in self.floating)):
            return
        if section != MARKS:
            self.activate()
            self._displace(obj)
        elif not self.active:
            return
        self._unsettled.add(obj)
        if section == MOVES:
            self._disturb(place_of(self._origin(obj)[0]))
            self._unsettled.update(self._affected_by(obj))
            if cell:
                self.moves[obj] = cell
            else:
                self.moves.pop(obj, None)

    def settle(self) -> None:
        """Bring `floating` up to date with the writes so far."""
        changed, self._unsettled = self._unsettled, set()
        affected = set(changed)
        for obj in changed:
            self._blaze(obj)
            affected.update(self._affected_by(obj))
        for obj in affected:
            self._refloat(obj)

    def _affected_by(self, obj: str) -> list[str]:
        lineage, skipped = self.trace(obj)
        # Making or breaking a cycle relocates objects that nobody touched, but only ones above.
        return [*(lineage if lineage and not skipped else self._reach(obj))]

    def _origin(self, obj: str) -> Cell:
        if obj[0] == objects.ITEM:
            return ((0, 0, objects.item_home(obj)),)
        return self._cells.get(ORIGINS, obj)[:1] or _STRAY

    def placements(self, obj: str) -> Cell:
        """Return an object's placements, newest first, down to where it was created."""
        return self.moves.get(obj, ())[::-1] + self._origin(obj)

    def trace(self, obj: str) -> tuple[Lineage, dict[str, Cell]]:
        """Return an object's lineage, and the placements skipped to break cycles on the way.

        Cycles share no object, so the result does not depend on which is met first.
        """
        skipped: dict[str, Cell] = {}
        while True:
            lineage: Lineage = {}
            at = obj
            while at != ROOT and at not in lineage:
                lineage[at] = self.placements(at)[len(skipped.get(at, ()))]
                at = lineage[at][2][0]
            if at == ROOT:
                return lineage, skipped
            cycle = [*lineage][[*lineage].index(at) :]
            movable = [o for o in cycle if len(skipped.get(o, ())) + 1 < len(self.placements(o))]
            if not movable:
                return {}, skipped
            newest = max((lineage[o][:2], o) for o in movable)[1]
            skipped[newest] = (*skipped.get(newest, ()), lineage[newest])

    def placement(self, obj: str) -> Fact | None:
        if obj in self.moves:
            return self.trace(obj)[0].get(obj)
        return self._origin(obj)[0]

    def _reach(self, obj: str) -> set[str]:
        """Return an object and all that any placement could put above it."""
        reached, pending = set(), [obj]
        while pending:
            if (at := pending.pop()) != ROOT and at not in reached:
                reached.add(at)
                pending += [placement[2][0] for placement in self.placements(at)]
        return reached

    def _blaze(self, obj: str) -> None:
        pending = [obj]
        while pending:
            child = pending.pop()
            for placement in self.placements(child):
                parent = placement[2][0]
                if parent != ROOT and child not in (
                    known := self._trails.setdefault(parent, set())
                ):
                    known.add(child)
                    pending.append(parent)

    def marks_under(self, obj: str) -> Iterator[Dot]:
        """Yield the marks on an object and on everything beneath it, removed or not."""
        return (mark[:2] for at in self._marked_under(obj) for mark in self._cells.get(MARKS, at))

    def _marked_under(self, obj: str) -> Iterator[str]:
        pending, visited = [obj], set()
        while pending:
            if (at := pending.pop()) in visited:
                continue
            visited.add(at)
            yield at
            for child in self._trails.get(at, ()):
                if (placement := self.placement(child)) and placement[2][0] == at:
                    pending.append(child)

    def _floats(self, obj: str) -> bool:
        known = self._revivals.pop(obj, None)
        if not (graves := self._cells.get(GRAVES, obj)):
            unlinked = obj in self.moves or self._origin(obj) is _STRAY
            return unlinked and any(self.marks_under(obj))
        candidates = self._marked_under(obj)
        if known and known.graves == graves:
            listed = known.listed
            if obj in self.trace(known.witness)[0]:
                candidates = chain([known.witness], candidates)
        else:
            listed = frozenset(dot for grave in graves for dot in grave[2])
        for witness in candidates:
            if any(mark[:2] not in listed for mark in self._cells.get(MARKS, witness)):
                self._revivals[obj] = _Revival(graves, listed, witness)
                return True
        return False

    def _refloat(self, obj: str) -> None:
        now = self.placement(obj) if self._floats(obj) else None
        before = self.floating.get(obj)
        if now == before:
            return
        self._displace(obj)
        for placement in filter(None, (before, now)):
            self._disturb(place_of(placement))
        if before:
            parent, key = place_of(before)
            del self.floating[obj]
            self.afloat[parent][key].discard(obj)
            if not self.afloat[parent][key]:
                del self.afloat[parent][key]
        if now:
            parent, key = place_of(now)
            self.floating[obj] = now
            self.afloat.setdefault(parent, {}).setdefault(key, set()).add(obj)
