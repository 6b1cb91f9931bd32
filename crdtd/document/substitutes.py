"""What stands in for the objects and positions that a revert brought back as copies.

Undoing a deletion and then the edit before it has to find that edit in the copy.
"""

from collections.abc import Container, Iterable, Iterator

from crdtd.lattice import objects
from crdtd.lattice.positions import block_key, by_block

Row = tuple[str, int, int, str, int]
"""`(object, position, length, its substitute, position)`. Without a length, the object itself."""
Range = tuple[str, int, int]


class Substitutes:
    def __init__(self, rows: Iterable[Row]) -> None:
        self._objects: dict[str, str] = {}
        self._ranges: dict[tuple[str, str], list[Row]] = {}
        self.added: list[Row] = []
        # Each revert knew only the rows after its own change, so one thing may be replaced twice.
        for obj, position, length, copy, first in rows:
            if length:
                self.replace_ranges(obj, [(position, length)], copy, first)
            else:
                self.replace_object(obj, copy)
        self.added = []

    def _add(self, row: Row) -> None:
        self.added.append(row)
        if row[2]:
            self._ranges.setdefault((row[0], block_key(row[1])), []).append(row)
        else:
            self._objects[row[0]] = row[3]

    def of_object(self, obj: str) -> str:
        while obj in self._objects:
            obj = self._objects[obj]
        return obj

    def of_item(self, item: str, moved: Container[str]) -> str:
        """A list item that never moved has no identity but its position."""
        while True:
            item = self.of_object(item)
            home, key = objects.item_home(item)
            row = None if item in moved else self._covering(home, int(key, 16), 1)
            if row is None:
                return item
            item = objects.item_id((row[3], f"{row[4] + int(key, 16) - row[1]:x}"))

    def _covering(self, obj: str, position: int, length: int) -> Row | None:
        rows = self._ranges.get((obj, block_key(position)), ())
        return next((r for r in rows if r[1] < position + length and position < r[1] + r[2]), None)

    def of_range(self, obj: str, position: int, length: int) -> Iterator[Range]:
        """Yield, in order, the ranges that now stand for one. None crosses a block."""
        pending = [(obj, *piece) for piece in by_block(position, length)][::-1]
        while pending:
            obj, position, length = pending.pop()
            if (row := self._covering(obj, position, length)) is None:
                yield obj, position, length
                continue
            low, high = max(position, row[1]), min(position + length, row[1] + row[2])
            inside = [(row[3], *piece) for piece in by_block(row[4] + low - row[1], high - low)]
            pieces = (obj, position, low - position), *inside, (obj, high, position + length - high)
            pending += [piece for piece in reversed(pieces) if piece[2]]

    def of_position(self, obj: str, position: int) -> tuple[str, int]:
        return next(self.of_range(obj, position, 1))[:2]

    def replace_object(self, obj: str, copy: str) -> None:
        if (latest := self.of_object(obj)) != copy:
            self._add((latest, 0, 0, copy, 0))

    def replace_ranges(
        self, obj: str, ranges: Iterable[tuple[int, int]], copy: str, position: int
    ) -> None:
        """Let consecutive new positions stand for some ranges."""
        for latest, start, length in [r for part in ranges for r in self.of_range(obj, *part)]:
            self._add((latest, start, length, copy, position))
            position += length
