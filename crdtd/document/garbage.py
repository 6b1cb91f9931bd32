"""Finds the facts in a document that nothing shows, and that no write can ever show again.

Every write still to come has seen the `stable` dots. An edit, a removal or a move always leaves a
new mark, grave or placement, so an object whose own are all stable looks the same to every writer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from crdtd.document import dead_anchors
from crdtd.document.document import Document, shown
from crdtd.document.transaction import Transaction
from crdtd.lattice import objects, runs, slots
from crdtd.lattice.cells import Cells
from crdtd.lattice.facts import Cell, Fact, Vector
from crdtd.lattice.objects import ITEM, LIST, RW_MAP, TEXT, linked
from crdtd.lattice.outline import place_of
from crdtd.lattice.slots import (
    ENTRY,
    GRAVES,
    INITIAL,
    MARKS,
    MOVES,
    ORIGINS,
    Place,
    Slot,
    section,
)
from crdtd.lattice.types import members


@dataclass
class Garbage:
    facts: dict[Slot, Cell] = field(default_factory=dict)
    blanks: list[Slot] = field(default_factory=list)
    """Overwritten initial values. A null takes their place, since removals look for one."""

    def __len__(self) -> int:
        return len(self.facts) + len(self.blanks)

    def add(self, name: str, key: str, facts: Iterable[Fact]) -> None:
        if cell := tuple(facts):
            self.facts[name, key] = self.facts.get((name, key), ()) + cell

    def remove_in(self, transaction: Transaction) -> None:
        """Retire it by its dots, so the document may have moved on since it was found."""
        for (name, key), dead in self.facts.items():
            cell = transaction.cells.get(name, key)
            if name[0] in slots.RUN_TABLES:
                rest = runs.subtract(cell, dead)
            else:
                rest = tuple(fact for fact in cell if fact not in dead)
            if rest != cell:
                transaction.write(name, key, rest)
        loses_objects = any(name == ORIGINS for name, _ in self.facts)
        if loses_objects and not transaction.cells.get(GRAVES, slots.COLLECTED):
            transaction.state(GRAVES, slots.COLLECTED, ())  # so readers look out for strays
        for name, key in self.blanks:
            if _has_value(transaction.cells.get(name, key)):
                transaction.state(name, key, None)


def _has_value(cell: Cell) -> bool:
    return any(fact[2] is not None for fact in cell)


def find(cells: Cells, stable: Vector, earlier: Cells | None = None) -> Garbage:
    """`earlier` is any stable state of the document. It helps with texts that are still in use."""
    return _Search(Document(cells), stable, earlier).run()


class _Search:
    def __init__(self, document: Document, stable: Vector, earlier: Cells | None) -> None:
        self._document = document
        self._cells = cells = document.cells
        self._outline = document.outline
        self._moves = document.outline.moves
        self._stable = stable
        self._earlier = earlier
        self._marks = cells.scan(MARKS)
        self._graves = cells.scan(GRAVES)
        self._graves.pop(slots.COLLECTED, None)
        self._garbage = Garbage()
        self._doomed: set[str] = set()
        self._unlinked: defaultdict[str, list[str]] = defaultdict(list)
        """By container, the moved, removed and rewritten things that are placed in it."""
        self._claimants: defaultdict[str, set[str]] = defaultdict(set)
        """By container, the restless objects that may yet fall back into it."""
        self._restless: set[str] = set()
        """The objects whose moves are not stable, or are part of a cycle."""

    def run(self) -> Garbage:
        self._survey()
        for obj in sorted(self._graves):
            if self._is_removed(obj):
                self._doom(obj)
        for obj in sorted(self._marks):
            if obj[0] == RW_MAP and obj not in self._doomed:
                self._drop_old_epochs(obj)
        for obj in sorted(self._moves.keys() - self._doomed - self._restless):
            self._drop_superseded(obj)
        held = self._held_positions()
        for obj in sorted(self._marks.keys() - self._doomed):
            if obj[0] == LIST and self._is_stable(self._marks[obj]):
                self._tidy_list(obj, held[obj])
            elif obj[0] == TEXT:
                self._tidy_text(obj)
            elif obj[:2] == objects.MAP + objects.SEEDED:
                self._blank_overwritten(obj)
            elif obj[0] in members.KEEP_REMOVALS:
                self._drop_lost_additions(obj)
        return self._garbage

    def _is_stable(self, facts: Iterable[Fact]) -> bool:
        return all(fact[0] <= self._stable.get(fact[1], 0) for fact in facts)

    def _survey(self) -> None:
        items = {obj for obj in self._marks if obj[0] == ITEM}
        for obj in sorted(self._graves.keys() | self._moves.keys() | items):
            if placement := self._outline.placement(obj):
                self._unlinked[place_of(placement)[0]].append(obj)
        for obj, cell in self._moves.items():
            if not self._is_stable(cell) or self._outline.trace(obj)[1]:
                self._restless.add(obj)
                for placement in self._outline.placements(obj):
                    self._claimants[place_of(placement)[0]].add(obj)

    def _is_removed(self, obj: str) -> bool:
        if obj in self._outline.floating or not (placement := self._outline.placement(obj)):
            return False
        claims = self._document.claims(*shown(place_of(placement)))
        return all(linked(fact[2]) != obj for fact in claims)

    def _rows(self, obj: str) -> Iterator[tuple[str, str, Cell]]:
        for table in slots.OBJECT_TABLES if obj[0] != ITEM else ():
            name = section(table, obj)
            yield from ((name, key, cell) for key, cell in self._cells.scan(name).items())

    def _links(self, name: str, cell: Cell) -> Iterator[str]:
        """Yield the containers that a cell links to, but for those that have moved away."""
        if name[:2] == slots.CONTENT + LIST:
            payloads = [item for run in cell for item in run[4]]
        else:
            payloads = [fact[2] for fact in cell] if name[0] in (ENTRY, INITIAL) else []
        return (obj for obj in map(linked, payloads) if obj and obj not in self._moves)

    def _subtree(self, root: str) -> dict[str, list[tuple[str, str, Cell]]] | None:
        """Return each object beneath a root with its rows, or None if one is still in play."""
        found: dict[str, list[tuple[str, str, Cell]]] = {}
        pending = [root]
        while pending:
            if (obj := pending.pop()) in found or obj in self._doomed:
                continue
            traces = self._marks.get(obj, ()) + self._graves.get(obj, ())
            if not self._is_stable(traces + self._moves.get(obj, ())):
                return None
            found[obj] = rows = list(self._rows(obj))
            pending += self._unlinked.get(obj, ())
            pending += [child for name, _, cell in rows for child in self._links(name, cell)]
        claimants = {other for obj in found for other in self._claimants.get(obj, ())}
        return found if claimants - self._doomed <= found.keys() else None

    def _doom(self, root: str) -> bool:
        """Add an object that nothing shows, with all beneath it. Returns False if it must stay."""
        placement, subtree = self._outline.placement(root), self._subtree(root)
        if subtree is None or (placement and self._holds_up(subtree, place_of(placement)[0])):
            return False
        self._doomed.update(subtree)
        for obj, rows in subtree.items():
            for name, key, cell in rows:
                # A list item that has moved away still keeps its values where it was created.
                is_home = name[0] in (ENTRY, INITIAL) and objects.item_id((obj, key)) in self._moves
                self._garbage.add(name, key, _containers(cell) if is_home else cell)
            self._drop_traces(obj)
        return True

    def _holds_up(self, doomed: Iterable[str], parent: str) -> bool:
        """Tell whether these objects' marks may be all that revives a container above them."""
        for above in self._outline.trace(parent)[0].keys() & self._graves.keys():
            listed = {dot for grave in self._graves[above] for dot in grave[2]}
            if all(mark[:2] in listed for mark in self._marks.get(parent, ())) and any(
                mark[:2] not in listed for obj in doomed for mark in self._marks.get(obj, ())
            ):
                return True
        return False

    def _drop_traces(self, obj: str) -> None:
        add, get = self._garbage.add, self._cells.get
        if obj in self._moves and obj[0] == ITEM:
            home, key = objects.item_home(obj)
            for name in section(ENTRY, home), section(INITIAL, home):
                add(name, key, (fact for fact in get(name, key) if not linked(fact[2])))
        elif obj in self._moves:
            self._drop_stale_links(obj)
        for name in MARKS, GRAVES, MOVES, ORIGINS:
            add(name, obj, get(name, obj))

    def _drop_stale_links(self, obj: str) -> None:
        """A link that was written while its object moved away is hidden only by that move."""
        for parent, key in map(place_of, self._cells.get(ORIGINS, obj)[:1]):
            cell = self._cells.get(name := section(ENTRY, parent), key)
            self._garbage.add(name, key, (fact for fact in cell if linked(fact[2]) == obj))

    def _drop_superseded(self, obj: str) -> None:
        add, get = self._garbage.add, self._cells.get
        add(MOVES, obj, self._moves[obj][:-1])
        if obj[0] != ITEM:
            origins = get(ORIGINS, obj)
            if origins and place_of(origins[0])[0] in self._doomed:
                add(ORIGINS, obj, origins)  # no cycle may send it back there
            return
        home, key = objects.item_home(obj)
        rewritten = any(not linked(fact[2]) for fact in get(section(ENTRY, home), key))
        if rewritten and self._is_stable(self._marks.get(obj, ())):
            add(section(INITIAL, home), key, get(section(INITIAL, home), key))

    def _drop_old_epochs(self, obj: str) -> None:
        epochs = self._cells.scan(section(slots.EPOCH, obj))

        def is_over(stored: str) -> bool:
            key = shown((obj, stored))[1]
            removed = key in epochs and self._is_stable(epochs[key])
            return removed and stored != self._document.stored_key(obj, key)

        for child in self._unlinked.get(obj, ()):
            if (placement := self._outline.placement(child)) and is_over(place_of(placement)[1]):
                self._doom(child)
        for name in (section(ENTRY, obj), section(slots.GENERATION, obj)) if epochs else ():
            for stored, cell in self._cells.scan(name).items():
                if is_over(stored):
                    gone = [f for f in cell if all(map(self._doom, self._links(name, (f,))))]
                    self._garbage.add(name, stored, gone)

    def _held_positions(self) -> defaultdict[str, set[str]]:
        """Return, by container, the keys at which something could still appear."""
        places: list[Place] = []
        for obj in (self._graves.keys() | self._moves.keys()) - self._doomed:
            dropped = self._garbage.facts.get((MOVES, obj), ())
            places += [place_of(p) for p in self._outline.placements(obj) if p not in dropped]
        held: defaultdict[str, set[str]] = defaultdict(set)
        for parent, key in places:
            held[parent].add(key)
        return held

    def _tidy_list(self, obj: str, held: set[str]) -> None:
        name = section(ENTRY, obj)
        for key, cell in self._cells.scan(name).items():
            if any(fact not in self._garbage.facts.get((name, key), ()) for fact in cell):
                held.add(key)
        for item in self._unlinked.get(obj, ()):
            if item[0] == ITEM and item not in self._moves:
                key = objects.item_home(item)[1]
                if key in held or self._document.claims(obj, key) or not self._doom(item):
                    held.add(key)
        self._drop_anchors(obj, self._cells, [int(key, 16) for key in held])

    def _tidy_text(self, obj: str) -> None:
        # A deleted character never comes back, so any stable state that lacks it will do.
        if witness := self._cells if self._is_stable(self._marks[obj]) else self._earlier:
            self._drop_anchors(obj, witness, [])

    def _drop_anchors(self, obj: str, witness: Cells, held: list[int]) -> None:
        for name, key, dead in dead_anchors.find(obj, self._cells, witness, held):
            self._garbage.add(name, key, dead)

    def _drop_lost_additions(self, obj: str) -> None:
        for slot, cell in self._cells.scan(name := section(slots.MEMBER, obj)).items():
            if len(cell) > 1 and self._is_stable(cell) and not members.held(obj[0], slot, cell):
                self._garbage.add(name, slot, (fact for fact in cell if fact[2][1]))

    def _blank_overwritten(self, obj: str) -> None:
        name = section(INITIAL, obj)
        for key, cell in sorted(self._cells.scan(name).items()):
            if _has_value(cell) and self._cells.get(section(ENTRY, obj), key):
                self._garbage.blanks.append((name, key))


def _containers(cell: Cell) -> Cell:
    return tuple(fact for fact in cell if linked(fact[2]))
