"""An open document: its cells, and the indexes that make reading them quick."""

import weakref
from bisect import bisect_left, insort
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from crdtd.document.sequences import Block, Sequences
from crdtd.lattice import objects, slots
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import Cell, Fact
from crdtd.lattice.objects import CLEARED, LINK, LIST, MOVED, RW_MAP, SEEDED, Payload, linked
from crdtd.lattice.outline import Outline, place_of
from crdtd.lattice.sequence import Sequence
from crdtd.lattice.slots import ENTRY, EPOCH, INITIAL, MEMBER, Place, section
from crdtd.lattice.types import members, register, rw_map

T = TypeVar("T")

_BLOCK_TABLES = (slots.ANCHOR, slots.CONTENT, slots.HIDDEN)
_OUTLINE_SECTIONS = (slots.MARKS, slots.GRAVES, slots.MOVES, slots.ORIGINS)


@dataclass
class Before:
    """What was shown, before some writes, wherever they may have changed it."""

    places: dict[Place, Fact | None] = field(default_factory=dict)
    """The winner at each place, leaving aside a list's content, which is in `blocks`."""
    blocks: dict[Place, Block] = field(default_factory=dict)
    members: dict[Place, bool] = field(default_factory=dict)
    counters: set[str] = field(default_factory=set)
    conflicts: int = 0


class Document:
    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.before: Before | None = None
        """Set it to have writes recorded, from which `patches` tells watchers what changed."""
        self.suspects: set[Place] | None = None
        """While `conflicts` keeps an index, the places that it has to look at again."""
        self.contested: dict[str, set[str]] = {}
        self.in_sight: dict[str, bool] = {}
        """Whether apps can see each contested object, and each above one, as far as is known."""
        self.being_read: set[str] = set()
        self.sequences = Sequences(cells)
        self._sorted_members: dict[str, list[tuple[int, Any, str]]] = {}
        self._unsettled = False
        itself = weakref.proxy(self)  # without a cycle, a closed document is freed at once
        self.outline = Outline(
            cells, lambda place: itself._disturb_stored(place), lambda obj: itself.displace(obj)
        )

    def apply(self, delta: Delta) -> None:
        for name, keys, cells in self.cells.edited(delta):
            for key, cell in zip(keys, cells, strict=True):
                self.write(name, key, cell)

    def write(self, name: str, key: str, cell: Cell) -> None:
        """Replace a slot's facts. Every change to an open document comes through here."""
        table = name[0]
        if table == ENTRY or name[:2] == INITIAL + LIST:
            self._before_entry(name[1:-1], key, cell)
        elif table in _BLOCK_TABLES:
            self.sequences.before_write(
                name[1:-1], key, self.before.blocks if self.before else None
            )
        elif name in _OUTLINE_SECTIONS:
            self.outline.before_write(name, key, cell)
            self._unsettled = self.outline.active
        elif table == MEMBER:
            self._before_member(name, key, cell)
        elif table == slots.TALLY or (table == INITIAL and name[1] in objects.COUNTERS):
            if self.before:
                self.before.counters.add(name[1:-1])
        elif table in (INITIAL, EPOCH):
            self._disturb((name[1:-1], key))
            if table == EPOCH:
                self.in_sight.clear()
        self.cells.put(name, key, cell)

    def _before_entry(self, obj: str, key: str, cell: Cell) -> None:
        if obj[:1] == objects.MAP and len(cell) < 2 and not self.outline.active:
            # The usual write, which can at most end a conflict.
            if self.before or obj in self.contested:
                self._disturb((obj, key), suspect=obj in self.contested)
            return
        self._disturb_stored((obj, key))
        if obj[:1] == LIST and (moved := self.outline.floating.get(objects.item_id((obj, key)))):
            self._disturb_stored(place_of(moved))

    def _before_member(self, name: str, slot: str, cell: Cell) -> None:
        obj = name[1:-1]
        was = members.held(obj[0], slot, self.cells.get(name, slot))
        now = members.held(obj[0], slot, cell)
        if was == now or not (key := was or now):
            return
        if self.before:
            self.before.members.setdefault((obj, key), bool(was))
        if (index := self._sorted_members.get(obj)) is not None:
            if was:
                del index[bisect_left(index, members.order(key))]
            else:
                insort(index, members.order(key))

    def _disturb_stored(self, place: Place) -> None:
        self._disturb(shown(place))

    def _disturb(self, place: Place, suspect: bool = True) -> None:
        if self.before and place not in self.before.places:
            self.before.places[place] = next(iter(_ranked(self._written(*place))), None)
        if suspect and self.suspects is not None:
            self.suspects.add(place)
        if place[0][:1] == LIST:
            self.sequences.disturb(place)

    def displace(self, obj: str | None) -> None:
        """Take note that an object, and so all beneath it, may come into sight or leave it."""
        if obj in self.in_sight:
            self.in_sight.clear()

    def settle(self) -> None:
        """Let moves and revivals take effect. Reads do this themselves."""
        if self._unsettled:
            self._unsettled = False
            self.outline.settle()

    def stored_key(self, obj: str, key: str) -> str:
        if obj[:1] == RW_MAP:
            return rw_map.stored_key(key, self.cells.get(section(EPOCH, obj), key))
        return key

    def claims(self, obj: str, key: str) -> Cell:
        """Return every fact that claims a place, in no order, equal values included."""
        if self._unsettled:
            self.settle()
        written = self._written(obj, key)
        return written if written or obj[:1] != LIST else self.sequences.content_at(obj, key)

    def rivals(self, obj: str, key: str) -> Cell:
        """Return the distinct values at a place, winner first."""
        return _ranked(self.claims(obj, key))

    def _written(self, obj: str, key: str) -> Cell:
        key = self.stored_key(obj, key)
        facts = self.cells.get(f"{ENTRY}{obj}\0", key)
        if not facts and obj[1:2] == SEEDED and obj[0] == objects.MAP:
            facts = self.cells.get(section(INITIAL, obj), key)
        outline = self.outline
        if not outline.active:
            return facts
        if moves := outline.moves:
            scalars_left = obj[:1] == LIST and objects.item_id((obj, key)) in moves
            facts = tuple(
                fact
                for fact in facts
                if (target not in moves if (target := linked(fact[2])) else not scalars_left)
            )
        if obj in outline.afloat:
            for floating in sorted(outline.afloat[obj].get(key, ())):
                facts += self._floating_claims(floating)
        return facts

    def _floating_claims(self, obj: str) -> Cell:
        counter, replica, _ = self.outline.floating[obj]
        if obj[0] != objects.ITEM:
            return ((counter, replica, (LINK, obj)),)
        # A moved item keeps its values where it was created, so that edits follow it.
        home, key = objects.item_home(obj)
        values = [f for f in self.cells.get(section(ENTRY, home), key) if not linked(f[2])]
        values = values or [*self.cells.get(section(INITIAL, home), key)[-1:]]
        return tuple((*fact[:2], (MOVED, obj, fact[2])) for fact in values if fact[2] != CLEARED)

    def entries(self, obj: str) -> dict[str, Payload]:
        """Return the winner at each key of a map, in no order."""
        self.settle()
        cells = self.cells.scan(section(ENTRY, obj))
        if obj[1] == SEEDED:
            cells = self.cells.scan(section(INITIAL, obj)) | cells
        found = {key: cell[0][2] for key, cell in cells.items()}
        moves, afloat = self.outline.moves, self.outline.afloat.get(obj, ())
        unusual = [
            key
            for key, cell in cells.items()
            if len(cell) > 1
            or (type(value := cell[0][2]) is tuple and (value == CLEARED or linked(value) in moves))
            or obj[0] == RW_MAP
        ]
        if not unusual and not afloat:
            return found
        for key in unusual:
            del found[key]
        for key in {shown((obj, key))[1] for key in (*unusual, *afloat)}:
            if rivals := self.rivals(obj, key):
                found[key] = rivals[0][2]
        return found

    def sequence(self, obj: str, *, keep: bool = True) -> Sequence:
        """Return a list's or text's order. A reader that only passes through need not `keep` it."""
        self.settle()
        floating = self.outline.afloat.get(obj, ())
        return self.sequences.current(obj, floating, self.rivals, keep)

    def members(self, obj: str) -> list[tuple[int, Any, str]]:
        """Return a set's elements in order, each ending with its key."""
        if (index := self._sorted_members.get(obj)) is None:
            cells = self.cells.scan(section(MEMBER, obj), free=True)
            keys = (members.held(obj[0], slot, cell) for slot, cell in cells.items())
            index = sorted(map(members.order, filter(None, keys)))
            self._sorted_members[obj] = index
        return index

    def weight(self) -> int:
        """Estimate how many objects the indexes hold."""
        sets = sum(map(len, self._sorted_members.values()))
        return self.sequences.weight + sets + len(self.outline.moves)


def read_cells(reader: Callable[[Document], T], cells: Cells) -> T:
    return reader(Document(cells))


def shown(place: Place) -> Place:
    """Turn a stored key into the one that apps see."""
    return (place[0], rw_map.shown_key(place[1])) if place[0][:1] == RW_MAP else place


def _ranked(facts: Cell) -> Cell:
    if not facts or (len(facts) == 1 and facts[0][2] != CLEARED):
        return facts
    return register.rivals(facts)
