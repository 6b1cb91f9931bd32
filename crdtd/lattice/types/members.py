"""What the sets share: a slot per element, keyed by its JSON, with `(stamp, present)` facts."""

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

_RANKS = {type(None): 0, bool: 1, int: 2, float: 2, str: 3, list: 4, dict: 5}
_encode = msgspec.json.Encoder(order="sorted").encode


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
