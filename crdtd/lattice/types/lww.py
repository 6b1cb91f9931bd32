"""The last-writer-wins register: of concurrent writes, the one with the latest hybrid clock."""

from collections.abc import Iterable

from crdtd.lattice.facts import Cell, Fact, successor
from crdtd.lattice.objects import STAMPED, Payload, unwrapped


def next_stamp(now: int, seen: Iterable[int]) -> int:
    """Return the wall clock, or just past what is being overwritten if that is later.

    Only the slot's own stamps count, so one wrong clock cannot drag every other value along.
    """
    return max(now, successor(max(seen, default=0)))


def is_stamped(payload: Payload) -> bool:
    payload = unwrapped(payload)
    return type(payload) is tuple and payload[0] == STAMPED


def _stamp_of(fact: Fact) -> int:
    return unwrapped(fact[2])[1]  # type: ignore[no-any-return]


def stamped(value: Payload, now: int, seen: Cell) -> Payload:
    return STAMPED, next_stamp(now, [_stamp_of(f) for f in seen if is_stamped(f[2])]), value


def without_losers(facts: Cell) -> Cell:
    """Keep only the latest of the stamped facts. A value of another type still conflicts."""
    latest = max((fact for fact in facts if is_stamped(fact[2])), key=_stamp_of, default=None)
    return tuple(fact for fact in facts if fact is latest or not is_stamped(fact[2]))
