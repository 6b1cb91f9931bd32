"""Two states of a document, and where they differ: in objects and positions, not in paths."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from crdtd.document.document import Before, Document, shown
from crdtd.document.paths import Locator
from crdtd.lattice import objects, runs
from crdtd.lattice.cells import Cells
from crdtd.lattice.facts import Cell
from crdtd.lattice.objects import LIST, NAMED, SEQUENCES, Payload, linked, moved_item
from crdtd.lattice.outline import place_of
from crdtd.lattice.positions import block_start, position_key
from crdtd.lattice.slots import MOVES, ROOT, Place


def identity(place: Place, payload: Payload) -> str | None:
    """Return the container or list item that a value is."""
    if obj := linked(payload) or moved_item(payload):
        return obj
    return objects.item_id(place) if place[0][:1] == LIST else None


def is_visible(document: Document, obj: str) -> bool:
    return obj == ROOT or Locator(document).of_object(obj) is not None


def whereabouts(document: Document, obj: str) -> Place | None:
    """Return the place at which a container or list item can be seen, if only in a conflict."""
    document.settle()
    if placement := document.outline.placement(obj):
        place = shown(place_of(placement))
        if any(identity(place, fact[2]) == obj for fact in document.claims(*place)):
            return place if is_visible(document, place[0]) else None
    return None


class Difference:
    def __init__(self, old: Cells, changes: Iterable[tuple[str, str, Cell]]) -> None:
        self.old, self.new = Document(old), Document(old.copy())
        self.new.before = before = Before()
        moved, self.size = [], 0
        for name, key, cell in changes:
            self.new.write(name, key, cell)
            self.size += 1
            if name == MOVES:
                moved.append(key)
        self.new.settle()
        self.new.before = None
        self._keys: defaultdict[str, set[str]] = defaultdict(set)
        self._blocks: defaultdict[str, set[str]] = defaultdict(set)
        for obj, key in [*before.places, *before.members]:
            self._keys[obj].add(key)
        for obj, key in before.blocks:
            self._blocks[obj].add(key)
        self.edited = self._outermost_first({*self._keys, *self._blocks, *before.counters})
        """The containers that were edited, rather than made whole or removed."""
        self.moves = dict(self._real_moves(moved))
        for obj in self.edited:
            if obj[:1] in SEQUENCES:
                self.old.sequence(obj)  # here, where it need not hold up the event loop

    def _outermost_first(self, touched: set[str]) -> list[str]:
        old, new = Locator(self.old), Locator(self.new)
        depths = [
            (len(path), obj)
            for obj in touched - {ROOT}
            if (obj[1] == NAMED or old.of_object(obj) is not None)
            and (path := new.of_object(obj)) is not None
        ]
        return [ROOT, *(obj for _, obj in sorted(depths))]

    def _real_moves(self, moved: list[str]) -> Iterator[tuple[str, tuple[Place, Place]]]:
        for obj in sorted(moved):
            source, target = whereabouts(self.old, obj), whereabouts(self.new, obj)
            if source and target and source != target:
                yield obj, (source, target)

    def ranges(self, obj: str, *, added: bool) -> Iterator[tuple[int, int]]:
        """Yield the `(position, length)` of the content that a sequence gained or lost."""
        for key in sorted(self._blocks[obj]):
            was, now = (side.sequences.block(obj, key).shown() for side in (self.old, self.new))
            for start, stop in runs.stretches(now & ~was if added else was & ~now):
                yield block_start(key) + start, stop - start

    def keys(self, obj: str) -> list[str]:
        """Return at least the keys of a map, set or list whose values differ."""
        ranges = [*self.ranges(obj, added=True), *self.ranges(obj, added=False)]
        positions = (at for start, length in ranges for at in range(start, start + length))
        return sorted(self._keys[obj].union(map(position_key, positions)))
