"""Lines up two sets of edits to one sequence, for a three-way merge."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from crdtd.diffing import Edit

T = TypeVar("T")


def regions(
    base: Sequence[T],
    ours: Sequence[T],
    theirs: Sequence[T],
    our_edits: list[Edit],
    their_edits: list[Edit],
) -> Iterator[tuple[Sequence[T], Sequence[T], Sequence[T]]]:
    """Yield `(removed, our insertions, their insertions)` along the merged sequence.

    Edits share a region if they overlap or insert at one place. What neither side touched comes
    as an insertion of ours.
    """
    edits = [(a, b, 0, ours[c:d]) for a, b, c, d in our_edits]
    edits += [(a, b, 1, theirs[c:d]) for a, b, c, d in their_edits]
    edits.sort(key=lambda edit: edit[:3])
    done = index = 0
    while index < len(edits):
        start, end = edits[index][:2]
        inserted: tuple[list[T], list[T]] = ([], [])
        while index < len(edits) and (edits[index][0] < end or edits[index][1] == start):
            _, edit_end, side, items = edits[index]
            inserted[side].extend(items)
            end = max(end, edit_end)
            index += 1
        yield (), base[done:start], ()
        yield base[start:end], *inserted
        done = end
    yield (), base[done:], ()
