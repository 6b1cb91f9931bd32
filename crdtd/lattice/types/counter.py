"""Counters: each replica keeps its own total in its own slot, and the value is their sum.

A `g-counter` is the same, but refuses to go down.
"""

from collections.abc import Iterable

from crdtd.lattice.facts import Cell, Dot


def _latest(cell: Cell) -> int:
    return cell[-1][2] if cell else 0


def value(initial: Cell, tallies: Iterable[Cell]) -> int:
    """Devices that each named the counter with a starting value count it once."""
    return _latest(initial) + sum(map(_latest, tallies))


def increment(own: Cell, dot: Dot, by: int) -> Cell:
    return ((*dot, _latest(own) + by),)
