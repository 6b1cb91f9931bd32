"""An ordered tree of pieces that finds an offset, and a piece's offset, in O(log n)."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from crdtd.lattice.widths import measure, only

_FANOUT = 32


class Piece:
    """Consecutive positions that stand together. `content` is empty while they are not shown."""

    __slots__ = ("content", "continues", "length", "parent", "start")
    parent: "_Node"

    def __init__(self, start: int, length: int, continues: bool) -> None:
        self.start = start
        self.length = length
        self.continues = continues
        """Whether the first position is the right child of `start - 1`, as each later one is."""
        self.content: Any = ()


class _Node:
    __slots__ = ("children", "parent", "widths")

    def __init__(self, children: list[Any], widths: list[int]) -> None:
        self.children = children
        self.widths = widths
        self.parent: _Node | None = None
        for child in children:
            child.parent = self


class Rope:
    def __init__(self, first: Piece) -> None:
        self._root = _Node([first], [0])

    @property
    def width(self) -> int:
        return sum(self._root.widths)

    def insert(self, piece: Piece, beside: Piece, after: bool) -> None:
        """Place a piece of no width next to another."""
        self._attach(piece, 0, beside.parent, beside.parent.children.index(beside) + after)

    def _attach(self, child: Any, width: int, node: _Node, index: int) -> None:
        child.parent = node
        node.children.insert(index, child)
        node.widths.insert(index, width)
        if len(node.children) <= _FANOUT:
            return
        half = _FANOUT // 2
        sibling = _Node(node.children[half:], node.widths[half:])
        del node.children[half:], node.widths[half:]
        parent = node.parent
        if parent is None:
            parent = self._root = _Node([node], [0])
        index = parent.children.index(node)
        parent.widths[index] = sum(node.widths)
        self._attach(sibling, sum(sibling.widths), parent, index + 1)

    def resize(self, piece: Piece, width: int) -> None:
        node = piece.parent
        index = node.children.index(piece)
        if growth := width - node.widths[index]:
            node.widths[index] = width
            while parent := node.parent:
                parent.widths[parent.children.index(node)] += growth
                node = parent

    def width_before(self, piece: Piece) -> int:
        total = 0
        child: Any = piece
        while node := child.parent:
            total += sum(node.widths[: node.children.index(child)])
            child = node
        return total

    def find(self, offset: int, unit: int) -> tuple[Piece, int, int]:
        """Return the piece that holds an offset, the offset inside it, and the width before it."""
        node: Any = self._root
        before, in_unit = 0, only(unit).__and__
        while type(node) is _Node:
            sums = list(accumulate(node.widths, initial=before))
            index = bisect_right(sums, offset << unit, key=in_unit) - 1
            node, before = node.children[index], sums[index]
        return node, offset - measure(before, unit), before

    def following(self, piece: Piece) -> Piece | None:
        child: Any = piece
        while node := child.parent:
            index = node.children.index(child) + 1
            if index < len(node.children):
                found = node.children[index]
                while type(found) is _Node:
                    found = found.children[0]
                return found  # type: ignore[no-any-return]
            child = node
        return None

    def __iter__(self) -> Iterator[Piece]:
        level = self._root.children
        while type(level[0]) is _Node:
            level = [child for node in level for child in node.children]
        return iter(level)
