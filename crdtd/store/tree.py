"""The Merkle tree of pages, which is the store's index too. A tree never changes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain

from crdtd.lattice.facts import Cell
from crdtd.lattice.slots import Slot
from crdtd.store.page import Page, Row, unpack
from crdtd.store.pages import Pages

EMPTY = b""
EMPTY_ROOT_HASH = sha256(b"").digest()
"""What users see as the root of an empty space."""
_BEFORE_ALL, _AFTER_ALL = ("", ""), ("\U0010ffff", "")
_FEW_KEYS = 6


class Tree:
    def __init__(self, pages: Pages, root: bytes) -> None:
        self.pages = pages
        self.root = root
        self._finger: tuple[Slot, Slot, Page, bool] | None = None
        """The last leaf found, after the bounds of the slots that belong in it."""
        pages.pin(self, root)

    def __reduce__(self) -> tuple[type["Tree"], tuple[Pages, bytes]]:
        return Tree, (self.pages, self.root)

    @property
    def height(self) -> int:
        return self.pages.load(self.root).level if self.root else -1

    def page_at(self, level: int, section: str, key: str) -> tuple[Page, bool]:
        """Return the page where a slot belongs, and whether it is the last of its level."""
        slot = section, key
        if not level and (finger := self._finger) and finger[0] < slot <= finger[1]:
            return finger[2:]
        page, after, through = self.pages.load(self.root), _BEFORE_ALL, _AFTER_ALL
        while page.level > level:
            bounds, children = page.children
            index = bisect_left(bounds, slot)
            after = bounds[index - 1] if index else after
            through = bounds[index] if index < len(bounds) else through
            page = self.pages.load(children[index])
        if not level:
            self._finger = after, through, page, through is _AFTER_ALL
        return page, through is _AFTER_ALL

    def get(self, section: str, key: str) -> Cell:
        return self.page_at(0, section, key)[0].get(section, key) if self.root else ()

    def get_many(self, section: str, keys: Iterable[str]) -> dict[str, Cell]:
        """Return the cells that some keys have, visiting each leaf once."""
        found: dict[str, Cell] = {}
        wanted, done = sorted(keys) if self.root else [], 0
        while done < len(wanted):
            leaf, is_last = self.page_at(0, section, wanted[done])
            start, stop = leaf.span(section)
            goes_on = not is_last and stop == len(leaf.sections)
            end = bisect_right(wanted, leaf.keys[-1], done + 1) if goes_on else len(wanted)
            if end - done < _FEW_KEYS:
                found |= {key: cell for key in wanted[done:end] if (cell := leaf.get(section, key))}
            elif hits := set(wanted[done:end]).intersection(held := leaf.keys[start:stop]):
                cells = zip(held, leaf.cells(start, stop), strict=True)
                found |= {key: cell for key, cell in cells if key in hits}
            done = end
        return found

    def has_between(self, first: Slot, last: Slot) -> bool:
        if not self.root:
            return False
        leaf = self.page_at(0, *first)[0]
        index = leaf.seek(*first)
        return index < len(leaf.keys) and (leaf.sections[index], leaf.keys[index]) <= last

    def leaves_from(self, section: str) -> Iterator[Page]:
        """Yield each leaf, from the one where a section starts."""
        key, is_last = "", not self.root
        while not is_last:
            leaf, is_last = self.page_at(0, section, key)
            yield leaf
            section, key = leaf.sections[-1], leaf.keys[-1] + "\0"

    def scan(self, section: str) -> Iterator[tuple[Iterable[str], list[Cell]]]:
        """Yield a section's keys and cells, a page at a time."""
        for leaf in self.leaves_from(section):
            start, stop = leaf.span(section)
            if start < stop:
                yield leaf.keys[start:stop], leaf.cells(start, stop)
            if stop < len(leaf.sections.codes):
                return

    def items(self, prefix: str, start: str = "") -> Iterator[tuple[str, str, Cell]]:
        """Yield the cells of the sections that have a prefix, from the section `start` on."""
        for leaf in self.leaves_from(first := max(prefix, start)):
            for index in range(leaf.span(first)[0], len(leaf.keys)):
                if not leaf.sections[index].startswith(prefix):
                    return
                yield leaf.sections[index], leaf.keys[index], leaf.cell(index)

    def notable(self, prefix: str) -> Iterator[Slot]:
        """Yield the slots under a prefix that can lead to a conflict, skipping quiet subtrees."""
        pending = [self.root] if self.root else []
        while pending:
            page = self.pages.load(pending.pop())
            for index in page.notable_rows():
                if page.level and _overlaps(page, index, prefix):
                    pending.append(page.values[0][index])
                elif not page.level and page.sections[index].startswith(prefix):
                    yield page.sections[index], page.keys[index]

    def differing_leaves(self, other: "Tree", prefix: str = "") -> tuple[list[bytes], list[bytes]]:
        """Return the leaves, in order, that only this tree and only the other hold."""
        *_, (ours, theirs) = self._differing_levels(other, prefix)
        return ours, theirs

    def differing_pages(self, other: "Tree") -> list[bytes]:
        return [*chain.from_iterable(a + b for a, b in self._differing_levels(other, ""))]

    def _differing_levels(self, other: "Tree", prefix: str) -> Iterator[list[list[bytes]]]:
        sides = [[tree.root] if tree.root else [] for tree in (self, other)]
        levels = [self.height, other.height]
        while True:
            shared = set(sides[0]) & set(sides[1])
            sides = [[digest for digest in side if digest not in shared] for side in sides]
            yield [*sides]
            if (top := max(levels)) <= 0:
                return
            for side, tree in enumerate((self, other)):
                if levels[side] == top:
                    levels[side] -= 1
                    sides[side] = [
                        child
                        for page in map(tree.pages.load, sides[side])
                        for index, child in enumerate(page.values[0])
                        if _overlaps(page, index, prefix)
                    ]

    def diff(self, other: "Tree", prefix: str = "") -> Iterator[tuple[str, str, Cell, Cell]]:
        """Yield `(section, key, ours, theirs)` wherever two trees differ, in order."""
        ours, theirs = self.differing_leaves(other, prefix)
        found = diff_leaves(map(self.pages.load, ours), map(other.pages.load, theirs))
        return (row for row in found if row[0].startswith(prefix))


def diff_leaves(
    our_leaves: Iterable[Page], their_leaves: Iterable[Page]
) -> Iterator[tuple[str, str, Cell, Cell]]:
    ours, theirs = (
        chain.from_iterable(map(Page.rows, leaves)) for leaves in (our_leaves, their_leaves)
    )
    end: Row = _AFTER_ALL
    left, right = next(ours, end), next(theirs, end)
    while left is not end or right is not end:
        if left == right:
            left, right = next(ours, end), next(theirs, end)
            continue
        our_slot, their_slot = left[:2], right[:2]
        old: Cell = ()
        new: Cell = ()
        if our_slot <= their_slot:
            section, key, counter, replica, payload = left
            old, left = unpack(counter, replica, payload), next(ours, end)
        if their_slot <= our_slot:
            section, key, counter, replica, payload = right
            new, right = unpack(counter, replica, payload), next(theirs, end)
        yield section, key, old, new


def _overlaps(branch: Page, index: int, prefix: str) -> bool:
    """Tell whether a child may hold sections with a prefix."""
    if branch.sections[index] < prefix:
        return False
    return index == 0 or branch.sections[index - 1][: len(prefix)] <= prefix
