"""Takes back one change to a document as a new edit, leaving later edits as they are."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from crdtd.document import building, moving, reading
from crdtd.document.difference import Difference, identity, is_visible, whereabouts
from crdtd.document.document import Document
from crdtd.document.paths import Locator
from crdtd.document.substitutes import Substitutes
from crdtd.document.transaction import Transaction
from crdtd.lattice import objects
from crdtd.lattice.cells import Cells
from crdtd.lattice.facts import Fact
from crdtd.lattice.objects import ITEM, LINK, LIST, MAPS, SEQUENCES, TEXT, Payload, linked
from crdtd.lattice.outline import place_of
from crdtd.lattice.positions import position_key
from crdtd.lattice.slots import ENTRY, MEMBER, ROOT, Place, section
from crdtd.lattice.types import members, register
from crdtd.lattice.widths import CODE_POINTS, measure

Stretch = tuple[int, int, int]
"""An index in the old sequence, the position there, and a length."""

_RANGES_AHEAD = 32
"""How far to look for a neighbour that is still shown, so that each return has a bounded cost."""


def _content(document: Document, payload: Payload) -> str:
    """Return a form that compares equal only for the same values and types."""
    return repr(reading.read(document, payload, typed=True))


class Reversal:
    def __init__(
        self,
        transaction: Transaction,
        change: Difference,
        known: Substitutes,
        spared: Sequence[tuple[Cells, Cells]] = (),
    ) -> None:
        """`spared` are the ends of parts of the change whose increments were taken back before."""
        self._spared = [(Document(old), Document(new)) for old, new in spared]
        self._transaction = transaction
        self._change = change
        self._old, self._new, self._live = change.old, change.new, transaction.document
        self._substitutes = known
        self._moves = {
            obj: places
            for obj, places in change.moves.items()
            if is_visible(self._live, known.of_object(places[0][0]))
            and not self._lost_identity(obj, places[1])
        }
        self._returned: set[str] = set()
        self._copies: list[tuple[Payload, Payload]] = []
        self._untouched: set[str] = set()
        """The containers that the change added, and that nobody has edited since."""

    def run(self) -> None:
        edited = list(self._survey())
        self._move_back()
        for obj in edited:
            if not is_visible(self._live, target := self._substitutes.of_object(obj)):
                continue
            if obj == ROOT or obj[0] in MAPS:
                for key in self._change.keys(obj):
                    self._undo_write((obj, key), (target, key))
            elif obj[0] == LIST:
                self._undo_list(obj)
            elif obj[0] == TEXT:
                self._undo_text(obj, target)
            elif obj[0] in objects.COUNTERS:
                self._undo_count(obj, target)
            else:
                self._undo_members(obj, target)
        for obj, places in self._moves.items():
            if obj[0] == ITEM:
                self._undo_rewrite(obj, *places)
        while self._copies:
            self._pair(*self._copies.pop())

    def _lost_identity(self, obj: str, place: Place) -> bool:
        """In the copy of a map, a list item that had moved there is a plain value."""
        if obj[0] != ITEM or place[0][:1] == LIST or whereabouts(self._live, self._current(obj)):
            return False
        value = self._name(self._new.rivals(*place)[0][2])
        return any(self._name(f[2]) == value for f in self._live.rivals(*self._translated(place)))

    def _survey(self) -> Iterator[str]:
        """Find what is untouched, and yield the containers that will not simply be removed."""
        leaving: set[str] = set()
        for obj in self._change.edited:
            placement = obj != ROOT and self._new.outline.placement(obj)
            if obj in self._untouched or (placement and place_of(placement)[0] in leaving):
                leaving.add(obj)
                continue
            yield obj
            for key in self._change.keys(obj) if obj[:1] in (ROOT, LIST, *MAPS) else ():
                for child in filter(None, map(linked, self._only_in(self._new, (obj, key)))):
                    now = self._current(child)
                    if _content(self._live, (LINK, now)) == _content(self._new, (LINK, child)):
                        self._untouched.add(child)

    def _current(self, obj: str) -> str:
        if obj[0] == ITEM:
            return self._substitutes.of_item(obj, self._live.outline.moves)
        return self._substitutes.of_object(obj)

    def _name(self, payload: Payload) -> str:
        """Return what a value is known by in any of the three states."""
        obj = linked(payload)
        return self._current(obj) if obj else _content(self._live, payload)

    def _only_in(self, document: Document, place: Place) -> list[Payload]:
        """Return the values that a place has on one side of the change only, moves aside."""
        here, there = (
            [f[2] for f in side.rivals(*place) if identity(place, f[2]) not in self._moves]
            for side in (document, self._old if document is self._new else self._new)
        )
        names = set(map(self._name, there))
        return [payload for payload in here if self._name(payload) not in names]

    def _undo_write(self, place: Place, target: Place) -> None:
        added, removed = self._only_in(self._new, place), self._only_in(self._old, place)
        if not self._untouched.issuperset(filter(None, map(linked, added))):
            return  # someone has put work into it
        returned = [
            f for f in self._live.claims(*target) if identity(target, f[2]) in self._returned
        ]
        present = {
            self._name(fact[2]): fact
            for fact in (self._live.claims(*target) if returned else self._live.rivals(*target))
            if fact not in returned and fact[2] != objects.CLEARED
        }
        ours = set(map(self._name, added))
        if not ours <= present.keys():
            return  # overwritten since
        if returned or present.keys() - ours:
            self._withdraw(target, [present[name] for name in ours])
        elif removed and not self._is_back(removed[0]):
            value = reading.read(self._old, removed[0], typed=True)
            if self._holds_another_item(target, removed[0]):
                self._transaction.clear(target)
            building.name(self._transaction, target, value)
            if rivals := self._live.rivals(*target):
                self._copies.append((removed[0], rivals[0][2]))
                item, copy = objects.moved_item(removed[0]), identity(target, rivals[0][2])
                if item and copy and not whereabouts(self._live, self._current(item)):
                    self._substitutes.replace_object(self._current(item), copy)
        elif ours:
            self._transaction.remove(target)

    def _holds_another_item(self, place: Place, payload: Payload) -> bool:
        """A value that returns to a map must not become the list item that had displaced it."""
        own = objects.moved_item(payload)
        items = {objects.moved_item(fact[2]) for fact in self._live.rivals(*place)}
        return place[0][:1] != LIST and bool(items - {None, own and self._current(own)})

    def _is_back(self, payload: Payload) -> bool:
        return bool((obj := linked(payload)) and whereabouts(self._live, self._current(obj)))

    def _withdraw(self, place: Place, facts: list[Fact]) -> None:
        """Take some values out of a conflict, leaving the others."""
        transaction, name = self._transaction, section(ENTRY, place[0])
        key = self._live.stored_key(*place)
        for fact in facts:
            if obj := linked(fact[2]) or objects.moved_item(fact[2]):
                transaction.bury(obj)
                if obj[0] != ITEM and obj[1] == objects.NAMED and place[0][:1] != LIST:
                    transaction.next_generation((place[0], key))
            cell, gone = transaction.cells.get(name, key), register.identity(fact[2])
            if rest := tuple(f for f in cell if register.identity(f[2]) != gone):
                transaction.write(name, key, rest)
            elif transaction.has_initial(place[0], key):
                transaction.state(name, key, objects.CLEARED)
            else:
                transaction.write(name, key, ())
            transaction.mark(place[0])

    def _pair(self, original: Payload, copy: Payload) -> None:
        """Note that a copy, and everything in it, stands for its original."""
        obj, made = linked(original), linked(copy)
        if not obj or not made or self._is_back(original):
            return
        self._substitutes.replace_object(obj, made)
        if obj[0] in MAPS:
            copies = self._live.entries(made)
            for key, payload in self._old.entries(obj).items():
                self._pair(payload, copies[key])
        elif obj[0] in SEQUENCES:
            sequence = self._old.sequence(obj)
            self._pair_ranges(obj, list(sequence.ranges(0, len(sequence))), made, 1)

    def _pair_ranges(self, obj: str, ranges: list[tuple[int, int]], made: str, first: int) -> None:
        originals = (at for start, length in ranges for at in range(start, start + length))
        for new, old in enumerate(originals, first) if obj[0] == LIST else ():
            place, copy = (obj, position_key(old)), (made, position_key(new))
            payload = self._old.rivals(*place)[0][2]
            if linked(payload):
                self._copies.append((payload, self._live.rivals(*copy)[0][2]))
                continue
            item = self._current(identity(place, payload) or "")
            if objects.moved_item(payload) or item in self._live.outline.moves:
                self._substitutes.replace_object(item, objects.item_id(copy))
        self._substitutes.replace_ranges(obj, ranges, made, first)

    def _undo_count(self, obj: str, target: str) -> None:
        def rise(old: Document, new: Document) -> Any:
            return reading.read(new, (LINK, obj)) - reading.read(old, (LINK, obj))

        if by := sum(rise(*ends) for ends in self._spared) - rise(self._old, self._new):
            building.check_growth(obj[0], by)
            self._transaction.increment(target, by)

    def _undo_members(self, obj: str, target: str) -> None:
        sides = (self._old, obj), (self._new, obj), (self._live, target)
        for key in self._change.keys(obj):
            slot = members.slot_of(obj[0], key)
            cells = (document.cells.get(section(MEMBER, owner), slot) for document, owner in sides)
            was, became, now = (members.held(obj[0], slot, cell) for cell in cells)
            if was != became == now:
                self._transaction.set_member(target, key, bool(was))

    def _undo_text(self, obj: str, target: str) -> None:
        old = self._old.sequence(obj)
        lost = [
            (measure(width, CODE_POINTS), position, length)
            for part in self._change.ranges(obj, added=False)
            if not any(self._still_shown(obj, *part))
            for position, length, width in old.spans(*part)
        ]
        self._reinsert(obj, lost, reading.read(self._old, (LINK, obj)) if lost else "")
        typed = self._change.ranges(obj, added=True)
        if remaining := [shown for part in typed for shown in self._still_shown(obj, *part)]:
            self._transaction.delete_ranges(target, remaining)

    def _still_shown(self, obj: str, position: int, length: int) -> Iterator[tuple[int, int]]:
        target = self._current(obj)
        sequence = self._live.sequence(target)
        return (
            (start, count)
            for owner, *part in self._substitutes.of_range(obj, position, length)
            if owner == target
            for start, count, _ in sequence.spans(*part)
            if sequence.index_after(start, CODE_POINTS) != sequence.index_before(start)
        )

    def _undo_list(self, obj: str) -> None:
        lost, values, written = [], {}, []
        for key in self._change.keys(obj):
            place, position = (obj, key), int(key, 16)
            if became := self._new.rivals(*place):
                written.append((place, identity(place, became[0][2]) or ""))
            elif removed := self._only_in(self._old, place):
                item = self._current(identity(place, removed[0]) or "")
                if not whereabouts(self._live, item):
                    index = self._old.sequence(obj).index_before(position)
                    lost.append((index, position, 1))
                    values[index] = reading.read(self._old, removed[0], typed=True)
        self._reinsert(obj, lost, values)
        for place, item in written:
            if item not in self._moves and (target := whereabouts(self._live, self._current(item))):
                self._undo_write(place, target)

    def _reinsert(self, obj: str, lost: list[Stretch], content: Any) -> None:
        """`content` is by index in the old sequence."""
        transaction, target = self._transaction, self._current(obj)
        for start, ranges in _adjoining(lost):
            stop = start + sum(length for _, length in ranges)
            index = self._index_for(obj, start, stop)
            if obj[0] == TEXT:
                first = transaction.open_positions(target, index, stop - start)
                transaction.fill(target, first, content[start:stop])
            else:
                values = [content[at] for at in range(start, stop)]
                first = building.insert(transaction, target, index, values) - len(values) + 1
            self._pair_ranges(obj, ranges, target, first)

    def _index_for(self, obj: str, start: int, stop: int) -> int:
        """Return where a stretch of the old sequence belongs now: between its neighbours."""
        old, target = self._old.sequence(obj), self._current(obj)
        live = self._live.sequence(target)

        def now(index: int) -> int | None:
            owner, position = self._substitutes.of_position(obj, old.position_at(index))
            return position if owner == target and live.knows(position) else None

        left = next(filter(None, map(now, reversed(range(start)))), None)
        low = (left and live.index_after(left, CODE_POINTS)) or 0
        if (own := now(start)) is None:
            return low
        right = now(stop) if stop < len(old) else None
        # What returned earlier may have overtaken the positions that are still empty.
        parts = islice(old.ranges(stop, len(old) - stop), _RANGES_AHEAD)
        shown = (live.index_before(at) for part in parts for at, _ in self._still_shown(obj, *part))
        high = next(shown, len(live))
        if left and low == live.index_before(left):
            low = min(low, high)
        return max(low, min(high, *map(live.index_before, (own, right or own))))

    def _translated(self, place: Place) -> Place:
        if place[0][:1] != LIST:
            return self._substitutes.of_object(place[0]), place[1]
        obj, position = self._substitutes.of_position(place[0], int(place[1], 16))
        return obj, position_key(position)

    def _may_return(self, obj: str, source: Place, target: Place) -> bool:
        """Tell whether it is still where it was moved to, and nothing new has taken its place."""
        if whereabouts(self._live, self._current(obj)) != self._translated(target):
            return False
        known = {self._name(fact[2]) for fact in self._new.rivals(*source)}
        present = self._live.rivals(*self._translated(source))
        return source[0][:1] == LIST or all(self._name(fact[2]) in known for fact in present)

    def _move_back(self) -> None:
        transaction = self._transaction
        returning = [
            (self._old_rank(source), self._current(obj), source, self._translated(target))
            for obj, (source, target) in self._moves.items()
            if self._may_return(obj, source, target)
        ]
        values = {obj: self._live.rivals(*place)[0][2] for _, obj, _, place in returning}
        for _, obj, _, place in returning:  # all leave first, as two may have swapped places
            transaction.remove(place, spare=obj)
        self._returned.update(values)
        for (_, index), obj, source, _ in sorted(returning):
            home = self._translated(source)
            if source[0][:1] == LIST:
                index = self._index_for(source[0], index, index + 1)
                home = moving.open_place(transaction, self._current(source[0]), index)
                ranges = [(int(source[1], 16), 1)]
            transaction.relocate(obj, home, *([objects.unwrapped(values[obj])] * (obj[0] == ITEM)))
            transaction.mark(home[0])
            if source[0][:1] == LIST:
                self._substitutes.replace_ranges(source[0], ranges, home[0], int(home[1], 16))

    def _undo_rewrite(self, item: str, source: Place, target: Place) -> None:
        """A list item may have been given a new value as well as a new place."""
        was, became = self._old.rivals(*source)[0][2], self._new.rivals(*target)[0][2]
        place = whereabouts(self._live, self._current(item))
        now = place and self._name(self._live.rivals(*place)[0][2])
        if place and not linked(was) and self._name(was) != self._name(became) == now:
            building.assign(self._transaction, place, reading.read(self._old, was, typed=True))

    def _old_rank(self, place: Place) -> tuple[int, int]:
        """Return its depth and index. Outer ones return first, so that no cycle forms meanwhile."""
        path = Locator(self._old).of_place(place) or ()
        return len(path), int(path[-1]) if place[0][:1] == LIST else 0


def _adjoining(stretches: list[Stretch]) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """Group the stretches that follow each other. Yields the first index, and the ranges."""
    start, stop, ranges = 0, 0, list[tuple[int, int]]()
    for index, position, length in sorted(stretches):
        if ranges and index != stop:
            yield start, ranges
            ranges = []
        if not ranges:
            start = index
        ranges.append((position, length))
        stop = index + length
    if ranges:
        yield start, ranges
