"""The remove-wins set. A removal is a fact, and stands until an addition that saw it."""

from crdtd.lattice.facts import Cell, Dot


def contains(cell: Cell) -> bool:
    return bool(cell) and all(payload[1] for _, _, payload in cell)


def write(cell: Cell, dot: Dot, present: bool, now: int) -> Cell:
    return ((*dot, (0, present)),)
