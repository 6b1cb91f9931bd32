"""Runs: the encoding of neighbouring sequence elements, each of which is a fact with its own dot.

A run is `(counter, replica, offset, length, data)`: `length` elements with consecutive dots at
consecutive offsets of one block. Runs are always maximally merged, so a cell's encoding depends on
its facts and not on their history.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

Run = tuple[int, int, int, int, Any]
"""`data` is a string of characters, a tuple of list items, or the first anchor's hook."""
Runs = tuple[Run, ...]

BLOCK_BITS = 10
BLOCK = 1 << BLOCK_BITS
CONTINUES = 3
"""The hook of an anchor that is the right child of the position before it."""


def part(run: Run, start: int, stop: int) -> Run:
    """Return the elements of a run from index `start` up to `stop`."""
    counter, replica, offset, _, data = run
    data = (CONTINUES if start else data) if type(data) is int else data[start:stop]
    return counter + start, replica, offset + start, stop - start, data


def _fused(left: Run, right: Run) -> Run | None:
    counter, replica, offset, length, data = left
    if right[:3] != (counter + length, replica, offset + length):
        return None
    if type(data) is not int:
        return counter, replica, offset, length + right[3], data + right[4]
    return (counter, replica, offset, length + right[3], data) if right[4] == CONTINUES else None


def _order(run: Run) -> tuple[int, int]:
    return run[1], run[0]


def add(cell: Runs, run: Run) -> Runs:
    before = after = bisect_left(cell, _order(run), key=_order)
    if before and (fused := _fused(cell[before - 1], run)):
        run, before = fused, before - 1
    if after < len(cell) and (fused := _fused(run, cell[after])):
        run, after = fused, after + 1
    return (*cell[:before], run, *cell[after:])


def retire(cell: Runs, counter: int, replica: int, length: int) -> Runs:
    """Return the cell without a range of dots."""
    stop = counter + length
    after = before = bisect_left(cell, (replica, stop), key=_order)
    while before and (run := cell[before - 1])[1] == replica and run[0] + run[3] > counter:
        before -= 1
    if before == after:
        return cell
    first, last = cell[before], cell[after - 1]
    head = (part(first, 0, counter - first[0]),) if first[0] < counter else ()
    tail = (part(last, stop - last[0], last[3]),) if last[0] + last[3] > stop else ()
    return cell[:before] + head + tail + cell[after:]


def subtract(cell: Runs, other: Runs) -> Runs:
    """Return the elements of `cell` whose dots `other` lacks."""
    ours, theirs = {run[:4] for run in cell}, {run[:4] for run in other}
    rest = tuple(run for run in cell if run[:4] not in theirs)
    for counter, replica, _, length in theirs - ours if rest else ():
        rest = retire(rest, counter, replica, length)
    return rest


def elements(cell: Runs) -> Runs:
    """Return one run for each element."""
    return tuple(part(run, index, index + 1) for run in cell for index in range(run[3]))


def encode(pieces: Iterable[Run]) -> Runs:
    cell: Runs = ()
    for piece in pieces:
        cell = add(cell, piece)
    return cell


def mask(cell: Runs) -> int:
    """Return the offsets that the cell holds, as bits."""
    bits = 0
    for _, _, offset, length, _ in cell:
        bits |= ((1 << length) - 1) << offset
    return bits


def stretches(bits: int) -> Iterator[tuple[int, int]]:
    """Yield `(start, stop)` for each stretch of set bits."""
    while bits:
        lowest = bits & -bits
        carried = bits + lowest
        yield lowest.bit_length() - 1, (carried & -carried).bit_length() - 1
        bits &= carried


def select(cell: Runs, bits: int) -> Iterator[Run]:
    """Yield the elements at the given offsets, once each even if two replicas wrote them."""
    lowest, highest = (bits & -bits).bit_length() - 1, bits.bit_length()
    for run in cell if bits else ():
        if (offset := run[2]) >= highest or offset + run[3] <= lowest:
            continue
        whole = (1 << run[3]) - 1
        if found := bits >> offset & whole:
            bits ^= found << offset
            if found == whole:
                yield run
            else:
                yield from (part(run, start, stop) for start, stop in stretches(found))
            if not bits:
                return
