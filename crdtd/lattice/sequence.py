"""The order of a list's or text's positions: a Fugue tree, held as runs.

Every position is the left or right child of an older one, and the order is an in-order walk in
which newer siblings stand nearer to their parent. Whatever one author types in a row, forwards or
backwards, is one subtree, so concurrent runs never interleave (Weidner and Kleppmann, "The Art of
the Fugue", 2023). Unlike there, a new position only ever hangs on a visible one. So once everyone
has seen a deletion, its anchors gain no more children and can be collected in a single step.
"""

from bisect import bisect_right, insort
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from crdtd.lattice.positions import LEFT, RIGHT, START, age, unhook
from crdtd.lattice.rope import Piece, Rope
from crdtd.lattice.runs import BLOCK, BLOCK_BITS, CONTINUES
from crdtd.lattice.widths import CODE_POINTS, code_points_in, measure, width_of

_start_of = attrgetter("start")


class Sequence:
    """An index over one object's anchors and content. No range given to it crosses a block."""

    def __init__(self) -> None:
        self._start = Piece(START, 1, continues=False)
        self._rope = Rope(self._start)
        self._blocks: dict[int, list[Piece]] = {0: [self._start]}
        # By side, then parent; oldest first. A position that continues a run is not listed.
        self._children: tuple[dict[int, list[int]], ...] = ({}, {})
        self.has_strays = False
        """Whether some anchor's parent was missing, which hangs it on the start instead."""

    def __len__(self) -> int:
        return self.length(CODE_POINTS)

    def length(self, unit: int) -> int:
        return measure(self._rope.width, unit)

    def pieces(self) -> Iterator[Piece]:
        return iter(self._rope)

    def contents(self) -> list[Any]:
        return [piece.content for piece in self._rope if piece.content]

    def knows(self, position: int) -> bool:
        return self._piece_at(position) is not None

    def index_of(self, offset: int, unit: int) -> int:
        """Convert an offset to an index. Raises `UnicodeDecodeError` inside a character."""
        if unit == CODE_POINTS:
            return offset
        if offset == self.length(unit):
            return len(self)
        piece, inside, before = self._rope.find(offset, unit)
        return measure(before, CODE_POINTS) + code_points_in(piece.content, inside, unit)

    def position_at(self, index: int) -> int:
        piece, inside, _ = self._rope.find(index, CODE_POINTS)
        return piece.start + inside

    def ranges(self, index: int, count: int) -> Iterator[tuple[int, int]]:
        """Yield `(position, length)` for the visible elements from an index on."""
        stop = index + count
        while index < stop:
            piece, inside, _ = self._rope.find(index, CODE_POINTS)
            length = min(piece.length - inside, stop - index)
            yield piece.start + inside, length
            index += length

    def spans(self, position: int, length: int) -> Iterator[tuple[int, int, int]]:
        """Cut a range where others stand between: `(position, length, visible width before)`."""
        stop = position + length
        while position < stop:
            if (piece := self._piece_at(position)) is None:
                position += 1
                continue
            inside = position - piece.start
            step = min(piece.length - inside, stop - position)
            yield position, step, self._rope.width_before(piece) + width_of(piece.content[:inside])
            position += step

    def index_before(self, position: int, unit: int = CODE_POINTS) -> int:
        """Return how much is visible before a position, which itself need not be."""
        return next((measure(width, unit) for _, _, width in self.spans(position, 1)), 0)

    def index_after(self, position: int, unit: int) -> int | None:
        """Return how much is visible up to and with a position, or None if it is unknown."""
        if (piece := self._piece_at(position)) is None:
            return None
        through = piece.content[: position - piece.start + 1]
        return measure(self._rope.width_before(piece) + width_of(through), unit)

    def parent_for(self, index: int) -> tuple[int, int]:
        """Choose the parent and side of an element to be inserted at an index."""
        piece, left = self._start, START
        if index:
            piece, inside, _ = self._rope.find(index - 1, CODE_POINTS)
            left = piece.start + inside
        if left + 1 < piece.start + piece.length:
            return left + 1, LEFT
        right = self._rope.following(piece)
        if right and right.content and age(right.start) > age(left):
            return right.start, LEFT
        return left, RIGHT

    def integrate(self, position: int, length: int, hook: int) -> None:
        """Add anchors, not yet shown. Call it in order of age."""
        parent, side = unhook(position, hook)
        if age(parent) >= age(position) or not self.knows(parent):
            parent, side, self.has_strays = START, RIGHT, True
        continues = hook == CONTINUES and parent == position - 1
        siblings = self._children[side].get(parent, [])
        newer = 0 if continues else bisect_right(siblings, age(position), key=age)
        neighbour = self._outermost(siblings[newer], side) if newer < len(siblings) else parent
        if not continues:
            self._children[side].setdefault(parent, siblings).insert(newer, position)
        beside = self._cut_beside(neighbour, side)
        piece = Piece(position, length, continues)
        self._rope.insert(piece, beside, after=side == RIGHT)
        insort(self._blocks.setdefault(position >> BLOCK_BITS, []), piece, key=_start_of)

    def adopt(self, position: int) -> None:
        """Make room for a value that was written at a position after its anchor was collected."""
        if not self.knows(position):
            self.integrate(position, 1, 0)  # its own child, so it counts as a stray

    def show(self, position: int, content: Any) -> None:
        """Make positions visible with this content."""
        for piece in self._isolate(position, len(content)):
            offset = piece.start - position
            self._fill(piece, content[offset : offset + piece.length])

    def hide(self, position: int, length: int) -> None:
        for piece in self._isolate(position, length):
            self._fill(piece, ())

    def extend(self, position: int, content: Any) -> bool:
        """Integrate and show a continuation without a new piece, if typing simply goes on."""
        piece = self._piece_at(position - 1) if position % BLOCK else None
        if piece is None or not piece.content or position - 1 in self._children[RIGHT]:
            return False
        piece.length += len(content)
        self._fill(piece, piece.content + content)
        return True

    def _fill(self, piece: Piece, content: Any) -> None:
        piece.content = content
        self._rope.resize(piece, width_of(content))

    def _piece_at(self, position: int) -> Piece | None:
        pieces = self._blocks.get(position >> BLOCK_BITS, ())
        if index := bisect_right(pieces, position, key=_start_of):
            piece = pieces[index - 1]
            if position < piece.start + piece.length:
                return piece
        return None

    def _outermost(self, position: int, side: int) -> int:
        """Return the first or last position of a subtree."""
        while True:
            while side == RIGHT and (piece := self._piece_at(position + 1)):
                if piece.start > position and not piece.continues:
                    break
                position = piece.start + piece.length - 1
            if not (children := self._children[side].get(position)):
                return position
            position = children[0]

    def _cut_beside(self, position: int, side: int) -> Piece:
        """Return the piece that has a position at its edge on that side."""
        piece = self._piece_at(position)
        assert piece is not None
        if side == LEFT:
            return self._split(piece, position) if piece.start < position else piece
        if position + 1 < piece.start + piece.length:
            self._split(piece, position + 1)
        return piece

    def _isolate(self, position: int, length: int) -> Iterator[Piece]:
        stop = position + length
        while position < stop:
            if (piece := self._piece_at(position)) is None:
                position += 1
                continue
            if piece.start < position:
                piece = self._split(piece, position)
            if stop < position + piece.length:
                self._split(piece, stop)
            position += piece.length
            yield piece

    def _split(self, piece: Piece, position: int) -> Piece:
        """Cut a piece before a position, and return the second half."""
        kept, content = position - piece.start, piece.content
        tail = Piece(position, piece.length - kept, continues=True)
        piece.length = kept
        self._rope.insert(tail, piece, after=True)
        insort(self._blocks[position >> BLOCK_BITS], tail, key=_start_of)
        if content:
            self._fill(piece, content[:kept])
            self._fill(tail, content[kept:])
        return tail
