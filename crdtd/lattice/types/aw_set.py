"""The add-wins set. A removal retires the additions it saw and leaves nothing behind."""

from crdtd.lattice.facts import Cell, Dot


def contains(cell: Cell) -> bool:
    return bool(cell)


def write(cell: Cell, dot: Dot, present: bool, now: int) -> Cell:
    return ((*dot, (0, True)),) if present else ()
