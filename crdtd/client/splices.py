"""Edits to a text, in code points, and what they do to offsets."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from crdtd.diffing import sequence_edits, text_edits
from crdtd.diffing.sequences import common_ends


class Splice(NamedTuple):
    at: int
    delete: int
    insert: str

    def applied_to(self, text: str) -> str:
        return text[: self.at] + self.insert + text[self.at + self.delete :]


def shifted(offset: int, splices: Iterable[Splice]) -> int:
    """Follow an offset through splices. Like an anchor, it sticks to the character on its left."""
    for at, delete, insert in splices:
        if offset > at + delete or (delete and offset == at + delete):
            offset += len(insert) - delete
        elif offset > at:
            offset = at
    return offset


def between(old: str, new: str) -> list[Splice]:
    """Guess the splices that turn one text into another, when nothing else is known."""
    return [Splice(c, b - a, new[c:d]) for a, b, c, d in text_edits(old, new)]


def at_caret(old: str, new: str, caret: int) -> Splice:
    """Return one splice from `old` to `new`, which ends at the caret if it can."""
    if old.endswith(new[caret:]):
        old, new = old.removesuffix(new[caret:]), new[:caret]
    head, tail = common_ends(old, new)
    return Splice(head, len(old) - head - tail, new[head : len(new) - tail])


def merged(base: str, ours: str, theirs: str) -> list[Splice]:
    """Return splices that repeat our changes on their text, and delete nothing that they wrote."""
    their_splices, result, growth = between(base, theirs), [], 0
    for start, end, new_start, new_end in text_edits(base, ours):
        at = shifted(start, their_splices)
        delete = end - start if theirs.startswith(base[start:end], at) else 0
        result.append(Splice(at + growth, delete, ours[new_start:new_end]))
        growth += new_end - new_start - delete
    return result


class _Foreign(NamedTuple):
    """Text that we certainly did not type."""

    text: str


_Piece = range | str | _Foreign  # of the base text; perhaps ours; another author's


class Lineage:
    """A text as pieces of the base text and of what was inserted since."""

    def __init__(self, base_length: int) -> None:
        self.pieces: list[_Piece] = [range(base_length)] if base_length else []

    def splice(self, splice: Splice, *, foreign: bool = False) -> None:
        start, end = self._cut(splice.at), self._cut(splice.at + splice.delete)
        inserted = _Foreign(splice.insert) if foreign else splice.insert
        self.pieces[start:end] = [inserted] if splice.insert else []

    def _cut(self, offset: int) -> int:
        """Return the index of the piece that starts at an offset, splitting one if need be."""
        for index, piece in enumerate(self.pieces):
            if not offset:
                return index
            if offset < _length(piece):
                self.pieces[index : index + 1] = _halves(piece, offset)
                return index + 1
            offset -= _length(piece)
        return len(self.pieces)


def others_edits(view: Lineage, copy: Lineage, text: str) -> list[Splice]:
    """Return the splices that turn our view into `text`, which has our edits and other people's.

    A diff of the two texts could not tell which of two equal letters is new, and would move the
    cursor to the wrong one. Pieces of the base text have identities, so a diff of pieces can.
    """
    kept = [piece for piece in view.pieces + copy.pieces if isinstance(piece, range)]
    cuts = sorted({end for piece in kept for end in (piece.start, piece.stop)})
    old, new = list(_tokens(view, cuts)), list(_tokens(copy, cuts))
    old_at, new_at = (list(accumulate(map(_length, side), initial=0)) for side in (old, new))
    return [
        Splice(new_at[c], old_at[b] - old_at[a], text[new_at[c] : new_at[d]])
        for a, b, c, d in sequence_edits(old, new)
    ]


def _tokens(lineage: Lineage, cuts: list[int]) -> Iterator[_Piece]:
    """Cut the pieces so that what two lineages share is equal tokens."""
    for piece in lineage.pieces:
        if isinstance(piece, range):
            ends = cuts[bisect_left(cuts, piece.start) : bisect_right(cuts, piece.stop)]
            yield from (range(start, stop) for start, stop in pairwise(ends))
        elif isinstance(piece, str):
            yield from piece
        else:
            yield piece


def _length(piece: _Piece) -> int:
    return len(piece.text if isinstance(piece, _Foreign) else piece)


def _halves(piece: _Piece, offset: int) -> list[_Piece]:
    if isinstance(piece, _Foreign):
        return [_Foreign(piece.text[:offset]), _Foreign(piece.text[offset:])]
    return [piece[:offset], piece[offset:]]
