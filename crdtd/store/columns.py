"""How a page's columns are laid out so that they compress: like is stored with like."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, groupby, pairwise
from typing import Any

from crdtd.lattice.encoding import Malformed
from crdtd.lattice.runs import Runs

Column = Sequence[Any]


class Strings(Sequence[Any]):
    """Strings that are cut from one only when read, as a lookup needs few of a page's."""

    def __init__(self, lengths: Column, fused: str) -> None:
        width = lengths[0] if lengths else 0
        self._ends: Sequence[int] = (
            range(0, width * len(lengths) + 1, width)
            if width and lengths.count(width) == len(lengths)
            else array("Q", accumulate(lengths, initial=0))
        )
        self._fused = fused

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        ends, fused = self._ends, self._fused
        if type(index) is int:
            return fused[ends[index] : ends[index + 1]] if index >= 0 else self[len(self) + index]
        return self._cut(*index.indices(len(self))[:2])

    def _cut(self, first: int, stop: int) -> list[str]:
        fused = self._fused
        return [fused[start:end] for start, end in pairwise(self._ends[first : stop + 1])]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cut(0, len(self)))


def tally(column: Column) -> list[tuple[Any, int]]:
    return [(value, len(list(group))) for value, group in groupby(column)]


def expand(tallied: Sequence[tuple[Any, int]]) -> list[Any]:
    column: list[Any] = []
    for value, count in tallied:
        column += [value] * count
    return column


def fuse(column: Column) -> tuple[Column, Column]:
    """Return a column of strings as their lengths and one string, and any other as it is."""
    if set(map(type, column)) == {str}:
        return list(map(len, column)), "".join(column)
    return (), column


def split(lengths: Column, fused: Column) -> Column:
    return Strings(lengths, fused) if type(fused) is str else fused


def pack_runs(cell: Runs) -> tuple[Column, ...]:
    """Transpose runs, and store of each number only what its neighbours do not imply."""
    rows, end = [], 0
    for counter, replica, offset, length, data in cell:
        implied = 0 if type(data) is int else len(data)
        rows.append((counter - offset, replica, offset - end, length - implied, data))
        end = offset + length
    return tuple(zip(*rows, strict=True))


def unpack_runs(packed: Sequence[Column]) -> Runs:
    cell, end = [], 0
    for base, replica, gap, length, data in zip(*packed, strict=True):
        offset = end + gap
        length += 0 if type(data) is int else len(data)
        cell.append((base + offset, replica, offset, length, data))
        end = offset + length
    return tuple(cell)


def flatten(cells: Sequence[Sequence[Column]]) -> list[Column]:
    """Join packed runs column by column, after a column of how many each cell has."""
    *numbers, data = (list(chain.from_iterable(parts)) for parts in zip(*cells, strict=True))
    return [[len(cell[0]) for cell in cells], *numbers, *fuse(data)]


def unflatten(columns: Sequence[Column]) -> Iterator[tuple[Column, ...]]:
    counts, *numbers, lengths, fused = columns
    flat = *numbers, split(lengths, fused)
    if len(flat) != 5 or {len(column) for column in flat} != {sum(counts)}:
        raise Malformed("a page's runs differ in length")
    for start, stop in pairwise(accumulate(counts, initial=0)):
        yield tuple(tuple(column[start:stop]) for column in flat)
