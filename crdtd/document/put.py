"""`put`: the least change that turns what a place holds into a given value."""

from base64 import b64encode
from itertools import chain
from typing import Any

import msgspec

from crdtd.diffing import text_edits
from crdtd.document import building, matching, moving, reading
from crdtd.document.editor import Editor
from crdtd.document.paths import Path
from crdtd.document.reading import Typed
from crdtd.document.transaction import Transaction
from crdtd.errors import WrongType
from crdtd.lattice import objects
from crdtd.lattice.objects import LINK, LIST, TEXT, Payload, linked
from crdtd.lattice.positions import position_key
from crdtd.lattice.slots import Place
from crdtd.lattice.types import lww, members, register

_CHARACTERS_PER_COST = 20


def put(editor: Editor, path: Path, value: Any, *, exact_types: bool = False) -> None:
    """With `exact_types`, plain JSON in `value` means a plain type, not whichever is there."""
    building.check_nesting(value, len(path))
    if path and path[-1] == "-" and editor.container(path[:-1], create=True)[0] == LIST:
        editor.add(path, value)
    else:
        _Putter(editor.transaction, exact_types).put(editor.place(path, create=True), value)


class _Putter:
    def __init__(self, transaction: Transaction, exact_types: bool) -> None:
        self._transaction = transaction
        self._document = transaction.document
        self._exact_types = exact_types

    def put(self, place: Place, value: Any) -> None:
        if rivals := self._document.rivals(*place):
            self._update(place, objects.unwrapped(rivals[0][2]), value)
        else:
            building.name(self._transaction, place, value)

    def _update(self, place: Place, old: Payload, value: Any) -> None:
        if obj := linked(old):
            if type(value) is Typed or self._exact_types:
                fits = building.kind_of(value) == obj[0]
            else:
                fits = type(value) is building.shape_of(obj[0])
            if fits and self._could_update(obj, value.value if type(value) is Typed else value):
                return
        else:
            value = value if self._exact_types else _keeping_type(old, value)
            if building.kind_of(value) is None and _same(old, building.scalar(value, 0)):
                return
        building.name(self._transaction, place, value)

    def _could_update(self, obj: str, value: Any) -> bool:
        """With exact types, a set or counter that cannot go back is replaced instead."""
        savepoint = self._transaction.savepoint()
        try:
            self._update_object(obj, value)
        except WrongType:
            if not self._exact_types or obj[0] in (*objects.MAPS, LIST):
                raise
            self._transaction.roll_back(savepoint)
            return False
        return True

    def _update_object(self, obj: str, value: Any) -> None:
        transaction, kind = self._transaction, obj[0]
        if kind in objects.MAPS:
            self._update_map(obj, value)
        elif kind == LIST:
            self._update_list(obj, value)
        elif kind == TEXT:
            self._update_text(obj, value)
        elif kind in objects.COUNTERS:
            if by := value - reading.read(self._document, (LINK, obj)):
                building.check_growth(kind, by)
                transaction.increment(obj, by)
        else:
            old = {entry[-1] for entry in self._document.members(obj)}
            new = set(map(members.key_of, value))
            transaction.cells.spend(len(old))
            for key in sorted(old ^ new):
                transaction.set_member(obj, key, key in new)

    def _update_map(self, obj: str, value: dict[str, Any]) -> None:
        entries = self._document.entries(obj)
        for key in sorted(entries.keys() - value.keys()):
            self._transaction.remove((obj, key))
        for key, item in value.items():
            if key not in entries:
                building.name(self._transaction, (obj, key), item)
            elif type(item) is not str or item != entries[key]:
                self._update((obj, key), objects.unwrapped(entries[key]), item)

    def _update_text(self, obj: str, value: str) -> None:
        old = reading.read(self._document, (LINK, obj))
        self._transaction.cells.spend((len(old) + len(value)) // _CHARACTERS_PER_COST)
        for start, stop, new_start, new_stop in reversed(text_edits(old, value)):
            if start < stop:
                self._transaction.delete(obj, start, stop - start)
            if new_start < new_stop:
                self._transaction.insert(obj, start, value[new_start:new_stop])

    def _update_list(self, obj: str, values: list[Any]) -> None:
        transaction = self._transaction
        transaction.cells.spend(len(values))
        old = reading.read(self._document, (LINK, obj), typed=self._exact_types)
        sequence = self._document.sequence(obj)
        ranges = sequence.ranges(0, len(sequence))
        at = list(chain.from_iterable(range(start, start + length) for start, length in ranges))
        plan = matching.match(
            *(map(_comparable, (old, values)) if self._exact_types else (old, values))
        )
        if dropped := [
            r for start, stop in plan.dropped for r in sequence.ranges(start, stop - start)
        ]:
            transaction.delete_ranges(obj, dropped)
        for after, arrivals in plan.arrivals:
            previous = None if after is None else at[after]
            for arrival in arrivals:
                index = (
                    0
                    if previous is None
                    else self._document.sequence(obj).index_before(previous) + 1
                )
                if isinstance(arrival, slice):
                    previous = building.insert(transaction, obj, index, values[arrival])
                else:
                    target = moving.open_place(transaction, obj, index)
                    moving.move(transaction, (obj, position_key(at[arrival])), target)
                    previous = at[arrival] = int(target[1], 16)
        for index, new_index in plan.changed:
            self.put((obj, position_key(at[index])), values[new_index])


def _comparable(value: Any) -> Any:
    """Give each `Typed` an encoding that no JSON value has."""
    if type(value) is Typed:
        inner = msgspec.json.encode(_comparable(value.value), order="sorted")
        return msgspec.Raw(value.type.encode() + inner)
    if type(value) is dict:
        return {key: _comparable(item) for key, item in value.items()}
    return list(map(_comparable, value)) if type(value) is list else value


def _keeping_type(old: Payload, value: Any) -> Any:
    if type(value) is Typed:
        return value
    if lww.is_stamped(old):
        return Typed("lww", value)
    if type(old) is bytes and type(value) is str:
        try:
            raw = building.scalar(Typed("bytes", value), 0)
        except WrongType:
            return value
        if b64encode(raw).decode() == value:  # some strings decode, yet would read back as another
            return Typed("bytes", value)
    return value


def _same(old: Payload, new: Payload) -> bool:
    if lww.is_stamped(old) and lww.is_stamped(new):
        old, new = old[2], new[2]
    return register.identity(old) == register.identity(new)
