"""What the sets share: a slot per element, keyed by its JSON, with `(stamp, present)` facts.

Where a removal is a fact that stays, the slot is keyed by a hash, and only additions name the
element. So a removed element is not kept.
"""

from hashlib import sha256
from typing import Any, Protocol

import msgspec

from crdtd.lattice import objects
from crdtd.lattice.facts import Cell, Dot
from crdtd.lattice.types import aw_set, g_set, lww_set, rw_set, two_phase_set


class SetType(Protocol):
    def contains(self, cell: Cell) -> bool: ...

    def write(self, cell: Cell, dot: Dot, present: bool, now: int) -> Cell: ...


SET_TYPES: dict[str, SetType] = {
    objects.SET: aw_set,
    objects.RW_SET: rw_set,
    objects.G_SET: g_set,
    objects.TWO_PHASE_SET: two_phase_set,
    objects.LWW_SET: lww_set,
}

KEEP_REMOVALS = objects.RW_SET, objects.TWO_PHASE_SET, objects.LWW_SET

_RANKS = {type(None): 0, bool: 1, int: 2, float: 2, str: 3, list: 4, dict: 5}
_encode = msgspec.json.Encoder(order="sorted").encode


def slot_of(kind: str, key: str) -> str:
    return sha256(key.encode()).hexdigest()[:32] if kind in KEEP_REMOVALS else key


def write(kind: str, cell: Cell, dot: Dot, key: str, present: bool, now: int) -> Cell:
    cell = SET_TYPES[kind].write(cell, dot, present, now)
    return ((*dot, (*cell[0][2], key)),) if present and kind in KEEP_REMOVALS else cell


def held(kind: str, slot: str, cell: Cell) -> str | None:
    """Return the key of the element that a slot holds, if it holds one."""
    if not SET_TYPES[kind].contains(cell):
        return None
    if kind not in KEEP_REMOVALS:
        return slot
    return next((key for fact in cell for key in fact[2][2:] if slot_of(kind, key) == slot), None)


def key_of(element: Any) -> str:
    return _encode(element).decode()


def element_of(key: str) -> Any:
    return msgspec.json.decode(key)


def is_key(key: str) -> bool:
    try:
        return key_of(element_of(key)) == key
    except (msgspec.DecodeError, RecursionError):
        return False


def order(key: str) -> tuple[int, Any, str]:
    """Sort null, booleans, numbers and strings by value, then arrays and objects by their JSON."""
    element = element_of(key)
    rank = _RANKS[type(element)]
    return rank, element if 0 < rank < _RANKS[list] else 0, key
