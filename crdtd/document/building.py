"""Turns a JSON value into new objects and facts."""

from base64 import b64decode
from itertools import count
from typing import Any

import msgspec

from crdtd.document import paths
from crdtd.document.reading import Typed, plain
from crdtd.document.transaction import Transaction
from crdtd.errors import Invalid, TooLarge, WrongType
from crdtd.lattice import objects, runs, slots
from crdtd.lattice.facts import MAX_INTEGER_BITS, Cell
from crdtd.lattice.objects import ASSIGNED, LINK, LIST, MAP, NAMED, SEEDED, TEXT, Payload
from crdtd.lattice.positions import position_key
from crdtd.lattice.slots import Place, section
from crdtd.lattice.types import lww, members

TYPE_CHOICES = ", ".join([*objects.TYPES_BY_NAME, "lww", "bytes"])
TOO_MANY_DIGITS = "An integer may have 4,200 digits. Store a longer one as a string."
STRUCTURED = (dict, list, Typed)
_PLAIN = {str, float, bool, type(None)}
_SHAPE_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer"}
_canonical = msgspec.json.Encoder(order="sorted").encode


def shape_of(kind: str) -> type:
    """Return the Python type that a kind of container reads as."""
    if kind in objects.MAPS:
        return dict
    return int if kind in objects.COUNTERS else str if kind == TEXT else list


def empty(type_name: str) -> Typed:
    kind = objects.TYPES_BY_NAME.get(type_name)
    return Typed(type_name, shape_of(kind)() if kind else "" if type_name == "bytes" else None)


def kind_of(value: Any) -> str | None:
    """Return the kind of container that a value makes, or None for a scalar."""
    if type(value) is not Typed:
        return MAP if type(value) is dict else LIST if type(value) is list else None
    if value.type in ("lww", "bytes"):
        return None
    if (kind := objects.TYPES_BY_NAME.get(value.type)) is None:
        raise Invalid(f"There is no type {paths.excerpt(value.type)}. Use one of {TYPE_CHOICES}.")
    if type(value.value) is not shape_of(kind):
        raise WrongType(f"The value of a {value.type} must be {_SHAPE_NAMES[shape_of(kind)]}.")
    return kind


def check_integer(value: Any) -> None:
    if type(value) is int and value.bit_length() > MAX_INTEGER_BITS:
        raise TooLarge(TOO_MANY_DIGITS)


def check_growth(kind: str, by: int) -> None:
    check_integer(by)
    if by < 0 and kind == objects.G_COUNTER:
        raise WrongType("A g-counter only grows. To count down too, use the type 'counter'.")


def check_nesting(value: Any, depth: int) -> None:
    """Refuse a value that would nest too deeply below `depth` containers."""
    level = [value]
    while level := [v.value if type(v) is Typed else v for v in level if type(v) in STRUCTURED]:
        groups = [v.values() if type(v) is dict else v for v in level if type(v) in STRUCTURED]
        depth += bool(groups)
        paths.check_depth(depth)
        level = [item for group in groups for item in group]


def scalar(value: Any, now: int, seen: Cell = ()) -> Payload:
    if type(value) is not Typed:
        check_integer(value)
        return value
    if value.type == "lww":
        if type(value.value) in STRUCTURED:
            raise WrongType(
                "An lww register holds a scalar, not an object or array. Make each field an lww "
                "register, or remove the register and add a plain value."
            )
        return lww.stamped(scalar(value.value, now), now, seen)
    try:
        return b64decode(value.value, validate=True)
    except (TypeError, ValueError) as error:
        raise WrongType("The value of bytes must be a base64 string, with padding.") from error


class Builder:
    """Makes objects that are `ASSIGNED`, `NAMED`, or `SEEDED` inside the named list `seed`."""

    def __init__(self, transaction: Transaction, birth: str = ASSIGNED, seed: str = "") -> None:
        self._transaction = transaction
        self._birth = birth
        self._seed = seed
        self._numbers = count()

    def payload(self, value: Any, stored_place: Place) -> Payload:
        """Write whatever a value needs, and return what stands for it at its place."""
        transaction = self._transaction
        if (kind := kind_of(value)) is None:
            return scalar(value, transaction.now)
        value = value.value if type(value) is Typed else value
        obj = self._new_id(kind, value, stored_place)
        transaction.state(slots.ORIGINS, obj, stored_place)
        if self._birth == NAMED:
            transaction.mark(obj)  # another device may have moved or removed this very object
        if kind in objects.MAPS:
            self._fill_map(obj, value)
        elif kind in objects.SEQUENCES:
            self._fill_sequence(obj, value)
        elif kind in objects.COUNTERS:
            check_growth(kind, value)
            if value:
                transaction.state(section(slots.INITIAL, obj), "", value)
        else:
            for element in value:
                transaction.set_member(obj, members.key_of(plain(element)), True)
        return LINK, obj

    def _new_id(self, kind: str, value: Any, place: Place) -> str:
        transaction = self._transaction
        if self._birth == ASSIGNED:
            return objects.assigned_id(kind, transaction.replica, transaction.take(1))
        if self._birth == SEEDED:
            return objects.seeded_id(kind, self._seed, next(self._numbers))
        initial = _canonical(value) if kind in objects.SEQUENCES else b""
        return objects.named_id(kind, place, transaction.generation(place), initial)

    def _fill_map(self, obj: str, value: dict[str, Any]) -> None:
        transaction = self._transaction
        seeded = self._birth == SEEDED and obj[0] == MAP
        name = section(slots.INITIAL if seeded else slots.ENTRY, obj)
        if obj[0] != MAP:
            value = {transaction.document.stored_key(obj, key): item for key, item in value.items()}
        # In order, since the ids inside initial content are numbered.
        nested = sorted([key for key, item in value.items() if type(item) not in _PLAIN])
        payloads = {key: self.payload(value[key], (obj, key)) for key in nested}
        transaction.populate(name, value | payloads if payloads else value)

    def _fill_sequence(self, obj: str, value: Any) -> None:
        if not value:
            return
        transaction = self._transaction
        first = transaction.take(len(value))
        # A new sequence's first positions need no author: only this value can ever fill them.
        transaction.add_anchors(obj, first, 1, len(value), runs.CONTINUES)
        inner = Builder(transaction, SEEDED, obj) if self._birth == NAMED else self
        transaction.add_content(
            obj, first, 1, value if obj[0] == TEXT else inner.items(obj, 1, value)
        )

    def items(self, obj: str, position: int, values: list[Any]) -> tuple[Payload, ...]:
        self._transaction.cells.spend(len(values) // 4)
        return tuple(
            value if type(value) in _PLAIN else self.payload(value, (obj, position_key(at)))
            for at, value in enumerate(values, position)
        )


def assign(transaction: Transaction, place: Place, value: Any) -> None:
    """Write a value over whatever a place holds."""
    if type(value) not in _PLAIN:
        if kind_of(value) is None:
            value = scalar(value, transaction.now, transaction.document.claims(*place))
        else:
            stored = place[0], transaction.document.stored_key(*place)
            value = Builder(transaction).payload(value, stored)
    transaction.assign(place, value)


def name(transaction: Transaction, place: Place, value: Any) -> None:
    """Write a value whose containers are the same objects on every device that does this."""
    if kind_of(value) is None or place[0][:1] == LIST:
        assign(transaction, place, value)
        return
    if transaction.document.claims(*place):
        transaction.clear(place)  # first, as it advances the generation
    stored = place[0], transaction.document.stored_key(*place)
    transaction.state(
        section(slots.ENTRY, place[0]),
        stored[1],
        Builder(transaction, NAMED).payload(value, stored),
    )
    transaction.mark(place[0])


def insert(transaction: Transaction, obj: str, index: int, values: list[Any]) -> int:
    """Insert items into a list, and return the last one's position."""
    position = transaction.open_positions(obj, index, len(values))
    transaction.fill(obj, position, Builder(transaction).items(obj, position, values))
    return position + len(values) - 1
