"""Makes a new tree from an old one and some changes, rewriting only the pages that they touch.

Pages end where a hash of the slot says so (a prolly tree), or at a cap. So the shape depends on the
content alone, and equal states have equal roots.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from zlib import crc32

from crdtd.lattice import slots
from crdtd.lattice.cells import Overlay
from crdtd.lattice.facts import Cell
from crdtd.store.page import MAX_ROWS, Page, Row, pack
from crdtd.store.tree import EMPTY, Tree

_LEAF_BITS = 7
_BRANCH_BITS = 4
_BYTES_PER_CHANCE = 256

Change = Row
"""A new row, or just `(section, key)` to delete one."""


def change(section: str, key: str, cell: Cell) -> Change:
    return (section, key, *pack(slots.unqualify(section)[1], cell)) if cell else (section, key)


def changes_in(overlays: Mapping[str, Overlay]) -> Iterator[Change]:
    """Yield the changes that these documents' overlays make, in order."""
    sections = {
        slots.qualify(doc, local): (local, cells)
        for doc, overlay in overlays.items()
        for local, cells in overlay.items()
    }
    for section in sorted(sections):
        local, cells = sections[section]
        for key in sorted(cells):
            yield (section, key, *pack(local, cell)) if (cell := cells[key]) else (section, key)


def rewrite(tree: Tree, sorted_changes: Iterable[Change]) -> Tree:
    """Return the changed tree. Its new pages are in memory until they are saved."""
    changes, level, height = list(sorted_changes), 0, tree.height
    if not changes:
        return tree
    while True:
        changes = _rewrite_level(tree, level, changes)
        if level >= height:
            changes = [row for row in changes if len(row) > 2]
            if len(changes) <= 1:
                break
        level += 1
    root = changes[0][2] if changes else EMPTY
    while root and (page := tree.pages.load(root)).level and len(page.keys) == 1:
        root = page.values[0][0]
    return Tree(tree.pages, root)


def _size(payload: Any) -> int:
    kind = type(payload)
    if kind is tuple:
        return sum(map(_size, payload))
    return len(payload) if kind is str or kind is bytes else 1


def _ends_page(level: int, row: Row) -> bool:
    chance = crc32((row[0] + row[1]).encode())
    if level:
        return chance >> _LEAF_BITS & (1 << _BRANCH_BITS * level) - 1 == 0 and level < 7
    # A large row ends its page more readily, which keeps pages near one size in bytes.
    size = len(row[1]) + (len(payload) if type(payload := row[4]) is str else _size(payload))
    return chance & (1 << _LEAF_BITS) - 1 <= size // _BYTES_PER_CHANCE


def _rewrite_level(tree: Tree, level: int, changes: list[Change]) -> list[Change]:
    """Apply changes to one level, and return those that follow for the level above."""
    above: dict[slots.Slot, Change] = {}
    carried: list[Row] = []
    done, is_last, slot = 0, False, changes[0][:2]
    while not is_last and (carried or done < len(changes)):
        rows: list[Row] = []
        is_last = True
        if level <= tree.height:
            page, is_last = tree.page_at(level, *(slot if carried else changes[done][:2]))
            rows = page.rows()
            above.setdefault(page.last, page.last)
            slot = page.sections[-1], page.keys[-1] + "\0"
        stop = len(changes) if is_last else bisect_left(changes, slot, done)
        rows, ends = _merge(level, carried, rows, changes[done:stop])
        done, start = stop, 0
        for end in _cuts([*ends, len(rows)] if is_last else ends, len(rows)):
            page = Page.of(level, rows[start:end])
            digest, compressed = page.encode()
            tree.pages.add(digest, compressed)
            above[page.last] = page.summary(digest)
            start = end
        carried = rows[start:]
    return [above[slot] for slot in sorted(above)]


def _merge(
    level: int, carried: list[Row], old: list[Row], changes: list[Change]
) -> tuple[list[Row], list[int]]:
    """Return the changed rows, and where their content says that pages end."""
    rows, ends, taken = carried, [], 0
    for row in [*changes, None]:
        if taken < len(old):
            slot = row[:2] if row else None
            index = bisect_left(old, slot, taken) if slot else len(old)
            rows += old[taken:index]
            # Only an old page's last row can have ended it.
            if index == len(old) and _ends_page(level, old[-1]):
                ends.append(len(rows))
            taken = index + (index < len(old) and old[index][:2] == slot)
        if row and len(row) > 2:
            rows.append(row)
            if _ends_page(level, row):
                ends.append(len(rows))
    return rows, ends


def _cuts(ends: list[int], total: int) -> Iterator[int]:
    """Add the cuts that the cap on a page's rows forces."""
    start = 0
    while True:
        index = bisect_right(ends, start)
        start = min(ends[index] if index < len(ends) else total + 1, start + MAX_ROWS)
        if start > total:
            return
        yield start
