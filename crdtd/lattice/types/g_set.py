"""The grow-only set."""

from crdtd.errors import WrongType
from crdtd.lattice.facts import Cell, Dot


def contains(cell: Cell) -> bool:
    return bool(cell)


def write(cell: Cell, dot: Dot, present: bool, now: int) -> Cell:
    if not present:
        raise WrongType("A g-set only grows. To remove elements, use the type 'set'.")
    return ((*dot, (0, True)),)
