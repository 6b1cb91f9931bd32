"""How a page's columns are laid out: small, and read without a Python step for each row."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from typing import Any

from crdtd.lattice.encoding import Malformed
from crdtd.lattice.runs import Runs

Column = Sequence[Any]
_SEPARATOR = "\0"
_MAX_SLICES = 512
_FEW_SLICES = 16
"""So few strings are not worth making ready-made slices for."""


def _pick(source: Any, indexes: Column) -> Any:
    return itemgetter(*indexes)(source) if indexes[1:] else [source[index] for index in indexes]


@lru_cache(maxsize=8)
def _slices(width: int) -> list[slice]:
    return [slice(start, start + width) for start in range(0, width * _MAX_SLICES, width)]


def _cut_evenly(fused: str, width: int, first: int, stop: int) -> Column:
    if stop - first > _FEW_SLICES and stop <= _MAX_SLICES:
        return _pick(fused, _slices(width)[first:stop])  # type: ignore[no-any-return]
    return [fused[start : start + width] for start in range(first * width, stop * width, width)]


class Coded(Sequence[Any]):
    """A column of few different values: those, and the number of each row's."""

    __slots__ = ("codes", "distinct")

    def __init__(self, distinct: Column, codes: Sequence[int]) -> None:
        self.distinct = distinct
        self.codes = codes

    @classmethod
    def of(cls, column: Column) -> "Coded":
        if column.count(column[0]) == len(column):
            return cls(column[:1], bytes(len(column)))
        numbers = {value: number for number, value in enumerate(dict.fromkeys(column))}
        codes = itemgetter(*column)(numbers)
        return cls(tuple(numbers), bytes(codes) if len(numbers) <= 256 else codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Any:
        codes = self.codes[index]
        if type(codes) is int:
            return self.distinct[codes]
        if len(self.distinct) == 1:
            return self.distinct * len(codes)  # type: ignore[operator]
        return _pick(self.distinct, codes)

    def __iter__(self) -> Iterator[Any]:
        values: Column = self[:]
        return iter(values)

    def lacks(self, value: object, start: int, stop: int) -> bool:
        return value not in self.distinct or value not in self[start:stop]


class Strings(Sequence[Any]):
    """Strings that are cut from one only when read, as a lookup needs few of a page's."""

    __slots__ = ("_fused", "_gap", "_starts")

    def __init__(self, width: int, fused: str) -> None:
        self._fused = fused
        self._gap = 0 if width else len(_SEPARATOR)
        self._starts: Sequence[int] = range(0, len(fused) + 1, width) if width else ()

    def _find_starts(self) -> Sequence[int]:
        self._starts = array("I", accumulate([len(text) + 1 for text in self], initial=0))
        return self._starts

    def __len__(self) -> int:
        return len(self._starts) - 1 if self._starts else self._fused.count(_SEPARATOR) + 1

    def __getitem__(self, index: Any) -> Any:
        starts, fused, gap = self._starts or self._find_starts(), self._fused, self._gap
        if type(index) is int:
            if index < 0:
                index += len(starts) - 1
            return fused[starts[index] : starts[index + 1] - gap]
        first, stop, _ = index.indices(len(starts) - 1)
        if first >= stop:
            return []
        if gap:
            return fused[starts[first] : starts[stop] - gap].split(_SEPARATOR)
        return _cut_evenly(fused, starts[1], first, stop)

    def __iter__(self) -> Iterator[str]:
        texts: Column = self._fused.split(_SEPARATOR) if self._gap else self[:]
        return iter(texts)

    def bisect(self, text: str, start: int, stop: int) -> int:
        if self._gap or stop > _MAX_SLICES:
            return bisect_left(self, text, start, stop)
        return bisect_left(_slices(self._starts[1]), text, start, stop, key=self._fused.__getitem__)


def bisect(column: Column, text: str, start: int, stop: int) -> int:
    """Return where a string belongs in a sorted range of a column."""
    if type(column) is Strings:
        return column.bisect(text, start, stop)
    return bisect_left(column, text, start, stop)


def fuse(column: Column) -> tuple[int, Column]:
    """Return strings as their common width, or 0, and one string; and any other column as it is."""
    try:
        fused = "".join(column)
    except TypeError:
        return 0, column
    if fused and len(fused) == len(column) * len(column[0]) and len(set(map(len, column))) == 1:
        return len(column[0]), fused
    return 0, column if not column or _SEPARATOR in fused else _SEPARATOR.join(column)


def split(width: int, fused: Column) -> Column:
    return Strings(width, fused) if type(fused) is str else fused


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


def flatten(cells: Sequence[Sequence[Column]]) -> list[Any]:
    """Join packed runs column by column, after a column of how many each cell has."""
    *numbers, data = (list(chain.from_iterable(parts)) for parts in zip(*cells, strict=True))
    return [[len(cell[0]) for cell in cells], *numbers, *fuse(data)]


def unflatten(columns: Sequence[Any]) -> Iterator[tuple[Column, ...]]:
    counts, *numbers, width, fused = columns
    flat = *numbers, split(width, fused)
    if len(flat) != 5 or {len(column) for column in flat} != {sum(counts)}:
        raise Malformed("a page's runs differ in length")
    for start, stop in pairwise(accumulate(counts, initial=0)):
        yield tuple(tuple(column[start:stop]) for column in flat)
