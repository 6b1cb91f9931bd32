"""What each table may hold. Facts from outside are checked here once, and trusted afterwards."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from msgspec import Meta

from crdtd.lattice import objects, runs, slots
from crdtd.lattice.encoding import Malformed, check
from crdtd.lattice.facts import MAX_INTEGER_BITS, Cell, Counter, ReplicaId
from crdtd.lattice.types import members

MAX_NAME_BYTES = 1024
_ALWAYS_PLAUSIBLE = 1 << 44
_COUNTERS_PER_SECOND = 1 << 14
_LAST_SECOND = 1 << 32

_HEX = "(?:0|[1-9a-f][0-9a-f]{0,27})"
_STEM = "[ans][A-Za-z0-9_-]{1,64}"
_CONTAINER = f"[{''.join(objects.TYPE_NAMES)}]{_STEM}"
_is_hex = re.compile(_HEX).fullmatch
_is_container = re.compile(_CONTAINER).fullmatch
_is_object = re.compile(f"{_CONTAINER}|{objects.ITEM}{objects.LIST}{_STEM}#{_HEX}").fullmatch
_ALWAYS_VALID = {str, bool, type(None), bytes}


def _is_integer(value: Any) -> bool:
    return type(value) is int and value.bit_length() <= MAX_INTEGER_BITS


def is_tally(value: Any) -> bool:
    return type(value) is int and value.bit_length() <= MAX_INTEGER_BITS + 64


def _is_scalar(value: Any) -> bool:
    kind = type(value)
    return kind in _ALWAYS_VALID or _is_integer(value) or (kind is float and math.isfinite(value))


def _is_value(payload: Any) -> bool:
    if type(payload) is not tuple:
        return _is_scalar(payload)
    match payload:
        case (objects.LINK, str(target)):
            return bool(_is_container(target))
        case (objects.STAMPED, stamp, value):
            return _is_integer(stamp) and _is_scalar(value)
    return False


def _are_values(payloads: Sequence[Any]) -> bool:
    return set(map(type, payloads)) <= _ALWAYS_VALID or all(map(_is_value, payloads))


def _is_entry(payload: Any) -> bool:
    return payload == objects.CLEARED or _is_value(payload)


def _is_placement(payload: Any) -> bool:
    match payload:
        case tuple((str(parent), str(key))):
            if parent == slots.ROOT:
                return not key
            return bool(_is_container(parent) and (parent[0] != objects.LIST or _is_hex(key)))
    return False


def _is_grave(payload: Any) -> bool:
    return type(payload) is tuple and check(payload, _DOTS) == payload


def _is_membership(payload: Any) -> bool:
    match payload:
        case (stamp, bool()):
            return _is_integer(stamp)
    return False


def _is_named_membership(payload: Any) -> bool:
    match payload:
        case (stamp, True, str(key)):
            return _is_integer(stamp) and members.is_key(key)
    return _is_membership(payload) and not payload[1]


def _is_mask(payload: Any) -> bool:
    return type(payload) is int and 0 <= payload < 1 << runs.BLOCK


def _is_nothing(payload: Any) -> bool:
    return payload is None


_Rule = tuple[Callable[[str], object] | None, Callable[[Any], bool]]
"""A test for keys, if they are not free text, and one for payloads."""

_OUTLINE_RULES: dict[str, _Rule] = {
    slots.ROOT_SECTION: ("".__eq__, _is_entry),
    slots.section(slots.GENERATION, slots.ROOT): ("".__eq__, _is_integer),
    slots.ORIGINS: (_is_container, _is_placement),
    slots.MOVES: (_is_object, _is_placement),
    slots.MARKS: (_is_object, _is_nothing),
    slots.GRAVES: (_is_object, _is_grave),
}
_RULES: dict[str, _Rule] = {
    **{slots.ENTRY + kind: (None, _is_entry) for kind in objects.MAPS},
    **{slots.GENERATION + kind: (None, _is_integer) for kind in objects.MAPS},
    **{slots.TALLY + kind: (None, is_tally) for kind in objects.COUNTERS},
    **{slots.INITIAL + kind: (None, _is_integer) for kind in objects.COUNTERS},
    **{slots.MEMBER + kind: (members.is_key, _is_membership) for kind in members.SET_TYPES},
    **{slots.MEMBER + kind: (None, _is_named_membership) for kind in members.KEEP_REMOVALS},
    **{slots.HIDDEN + kind: (_is_hex, _is_mask) for kind in objects.SEQUENCES},
    **{slots.ANCHOR + kind: (_is_hex, _is_integer) for kind in objects.SEQUENCES},
    slots.INITIAL + objects.MAP: (None, _is_value),
    slots.INITIAL + objects.LIST: (_is_hex, _is_value),
    slots.EPOCH + objects.RW_MAP: (None, _is_nothing),
    slots.ENTRY + objects.LIST: (_is_hex, _is_entry),
    slots.CONTENT + objects.TEXT: (_is_hex, lambda data: type(data) is str),
    slots.CONTENT + objects.LIST: (_is_hex, lambda data: type(data) is tuple and _are_values(data)),
}

_DOTS = tuple[tuple[Counter, ReplicaId], ...]
_FACTS = tuple[tuple[Counter, ReplicaId, Any], ...]
_Length = Annotated[int, Meta(ge=1, le=runs.BLOCK)]
_RUNS = tuple[tuple[Counter, ReplicaId, Annotated[int, Meta(ge=0)], _Length, Any], ...]
_PLAIN_EDITS = tuple[tuple[_DOTS, _FACTS], ...]
_RUN_EDITS = tuple[tuple[tuple[tuple[Counter, ReplicaId, _Length], ...], _RUNS], ...]


def check_counter(counter: int, now: float) -> None:
    """Refuse a counter that no real history reaches, since all later ones must be higher.

    The ceiling rises with the wall clock. A forger could go just up to a fixed one, and every
    honest write after that would be refused for good.
    """
    if counter > _ALWAYS_PLAUSIBLE + _COUNTERS_PER_SECOND * min(max(now, 0), _LAST_SECOND):
        raise Malformed("a counter is higher than any real history reaches")


def check_document_name(doc: str) -> None:
    if not doc or "\0" in doc or len(doc.encode()) > MAX_NAME_BYTES:
        raise Malformed("bad document name")


def check_contents(section: str, keys: Sequence[str], payloads: Sequence[Any]) -> None:
    """Check some keys and payloads of one section, a column at a time."""
    rule = _OUTLINE_RULES.get(section)
    if rule is None and section.endswith("\0") and _is_container(section[1:-1]):
        rule = _RULES.get(section[:2])
    if rule is None:
        raise Malformed("unknown section")
    is_key, is_payload = rule
    if is_key and not all(map(is_key, keys)):
        raise Malformed("bad key")
    if not ((is_payload is _is_entry and _are_values(payloads)) or all(map(is_payload, payloads))):
        raise Malformed("bad payload")


def check_cell(section: str, cell: Cell) -> None:
    """Check a cell's shape and order, but not its payloads."""
    if section[0] not in slots.RUN_TABLES:
        dots = [fact[:2] for fact in check(cell, _FACTS)]
        if dots != sorted(set(dots)):
            raise Malformed("facts out of order")
        return
    end = (0, 0)
    for counter, replica, offset, length, data in check(cell, _RUNS):
        sized = type(data) in (str, tuple)
        if offset + length > runs.BLOCK or (sized and len(data) != length):
            raise Malformed("a run has the wrong length")
        if (replica, counter) < end:
            raise Malformed("runs out of order")
        end = replica, counter + length


def check_edits(
    section: str, keys: Sequence[str], edits: Sequence[Any], replica: int, first: int, last: int
) -> None:
    """Check one section of a delta, which may add only its own dots."""
    encoded = section[:1] in slots.RUN_TABLES
    checked = check(edits, _RUN_EDITS) if encoded else check(edits, _PLAIN_EDITS)
    if checked != edits or not len(edits) == len(keys) == len(set(keys)):
        raise Malformed("keys and edits do not match")
    added = [fact for _, cell in edits for fact in cell]
    check_contents(section, keys, [fact[-1] for fact in added])
    for _, cell in edits:
        if encoded or len(cell) > 1:
            check_cell(section, cell)
    for fact in added:
        if fact[1] != replica or not first <= fact[0] <= last - (fact[3] - 1 if encoded else 0):
            raise Malformed("a delta adds a dot that is not its own")
