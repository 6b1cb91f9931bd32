"""The last-writer-wins set: for each element, the latest hybrid clock decides; a tie adds."""

from crdtd.lattice.facts import Cell, Dot
from crdtd.lattice.types.lww import next_stamp


def contains(cell: Cell) -> bool:
    return bool(cell) and max(payload for _, _, payload in cell)[1]


def write(cell: Cell, dot: Dot, present: bool, now: int) -> Cell:
    return ((*dot, (next_stamp(now, [payload[0] for _, _, payload in cell]), present)),)
