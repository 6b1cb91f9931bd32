"""Finds the part of a sequence's position tree that holds nothing up any more.

New positions hang only on visible ones. So a position that every writer has seen deleted gains no
children, and can go as soon as none of its descendants has to stay.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from crdtd.document.sequences import Block, blocks_of
from crdtd.lattice import runs
from crdtd.lattice.cells import Cells
from crdtd.lattice.facts import Cell
from crdtd.lattice.positions import age, block_key, block_start, unhook
from crdtd.lattice.slots import ANCHOR, CONTENT, section

_ALL = (1 << runs.BLOCK) - 1


def find(
    obj: str, cells: Cells, witness: Cells, held: Iterable[int]
) -> Iterator[tuple[str, str, Cell]]:
    """Yield the runs that can go, by slot. All writers have seen the deletions in `witness`."""
    blocks = blocks_of(cells, obj)
    needed: defaultdict[str, int] = defaultdict(lambda: _ALL)
    for key, seen in (blocks if witness is cells else blocks_of(witness, obj)).items():
        needed[key] = _ALL & ~runs.mask(seen.anchors) | seen.shown()
    for key, block in blocks.items():
        needed[key] |= block.shown()
    for position in held:
        needed[block_key(position)] |= 1 << position % runs.BLOCK
    _add_ancestors(blocks, needed)
    for key, block in blocks.items():
        yield section(ANCHOR, obj), key, _at(block.anchors, _ALL & ~needed[key])
        # Another device's copy of initial content that had been deleted here.
        yield section(CONTENT, obj), key, _at(block.content, _ALL & ~block.shown())


def _add_ancestors(blocks: dict[str, Block], needed: dict[str, int]) -> None:
    anchors = [
        (block_start(key) + offset, key, offset, length, hook)
        for key, block in blocks.items()
        for _, _, offset, length, hook in block.anchors
    ]
    for position, key, offset, length, hook in sorted(anchors, key=lambda a: age(a[0]))[::-1]:
        # Within a run, each position is the parent of the next.
        if count := (needed[key] >> offset & (1 << length) - 1).bit_length():
            needed[key] |= (1 << count) - 1 << offset
            parent = unhook(position, hook)[0]
            needed[block_key(parent)] |= 1 << parent % runs.BLOCK


def _at(cell: Cell, offsets: int) -> Cell:
    return tuple(part for run in cell for part in runs.select((run,), offsets))
