"""The multi-value register, which holds JSON scalars, `bytes` and links to containers.

A write replaces the facts it saw. Concurrent ones all stay, and the highest dot wins.
"""

from collections.abc import Hashable, Iterable

from crdtd.lattice.facts import Cell, Fact, dot_of
from crdtd.lattice.objects import CLEARED, Payload, unwrapped
from crdtd.lattice.types import lww


def identity(payload: Payload) -> Hashable:
    """Tell values apart as JSON does. Python calls 1, 1.0 and True equal, and 0.0 and -0.0."""
    kind = type(payload)
    if kind is str:
        return payload  # type: ignore[no-any-return]
    if kind is tuple:
        return tuple(map(identity, payload))
    return kind.__name__, payload.hex() if kind is float else payload


def rivals(facts: Iterable[Fact]) -> Cell:
    """Return one fact for each distinct value, winner first."""
    distinct: dict[Hashable, Fact] = {}
    for fact in sorted(facts, key=dot_of, reverse=True):
        if fact[2] != CLEARED:
            distinct.setdefault(identity(unwrapped(fact[2])), fact)
    return lww.without_losers(tuple(distinct.values()))
