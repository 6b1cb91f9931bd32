"""The two-phase set: a remove-wins set in which nothing may replace a removal."""

from crdtd.errors import WrongType
from crdtd.lattice.facts import Cell, Dot
from crdtd.lattice.types import rw_set

contains = rw_set.contains


def write(cell: Cell, dot: Dot, present: bool, now: int) -> Cell:
    if present and cell and not contains(cell):
        raise WrongType(
            "That element was removed, and in a 2p-set removal is final. "
            "To add elements again, use the type 'set' or 'rw-set'."
        )
    return rw_set.write(cell, dot, present, now)
