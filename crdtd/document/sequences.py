"""Keeps the order of a document's lists and texts in step with their cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from crdtd.lattice import runs
from crdtd.lattice.cells import Cells
from crdtd.lattice.facts import Cell
from crdtd.lattice.objects import ASSIGNED, LIST
from crdtd.lattice.positions import age, block_key, block_start, is_initial
from crdtd.lattice.sequence import Sequence
from crdtd.lattice.slots import ANCHOR, CONTENT, ENTRY, HIDDEN, Place, section

_MAX_KEPT = 4096


class Block(NamedTuple):
    """One block of a sequence: its anchors, its content, and the offsets that are hidden."""

    anchors: Cell
    content: Cell
    hidden: Cell

    def shown(self) -> int:
        bits = runs.mask(self.content)
        for fact in self.hidden:
            bits &= ~fact[2]
        return bits

    def item_at(self, offset: int) -> Cell:
        if not any(fact[2] >> offset & 1 for fact in self.hidden):
            for counter, replica, start, length, items in self.content:
                if start <= offset < start + length:
                    return ((counter + offset - start, replica, items[offset - start]),)
        return ()


_NO_BLOCK = Block((), (), ())
Rivals = Callable[[str, str], Cell]
Masks = dict[str, tuple[int, int]]


def blocks_of(cells: Cells, obj: str, *, free: bool = False) -> dict[str, Block]:
    anchors = cells.scan(section(ANCHOR, obj), free=free)
    content = cells.scan(section(CONTENT, obj), free=free)
    hidden = {} if obj[1] == ASSIGNED else cells.scan(section(HIDDEN, obj), free=free)
    return {
        key: Block(cell, content.get(key, ()), hidden.get(key, ())) for key, cell in anchors.items()
    }


@dataclass(slots=True)
class _Index:
    sequence: Sequence = field(default_factory=Sequence)
    stale_blocks: dict[str, Block] = field(default_factory=dict)
    """What the sequence still reflects of each block that has changed."""
    stale_keys: set[str] = field(default_factory=set)
    masks: Masks = field(default_factory=dict)
    """The offsets that are anchored and shown, in the blocks that were edited."""


class Sequences:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._indexes: dict[str, _Index] = {}
        self.weight = 0

    def block(self, obj: str, key: str) -> Block:
        get = self._cells.get
        may_hide = obj[1] != ASSIGNED and is_initial(block_start(key))
        hidden = get(section(HIDDEN, obj), key) if may_hide else ()
        return Block(get(section(ANCHOR, obj), key), get(section(CONTENT, obj), key), hidden)

    def content_at(self, obj: str, key: str) -> Cell:
        """Return the item that was inserted at a list position, if it still stands there."""
        position = int(key, 16)
        return self.block(obj, block_key(position)).item_at(position % runs.BLOCK)

    def before_write(self, obj: str, key: str, recorded: dict[Place, Block] | None) -> None:
        if (index := self._indexes.get(obj)) and key not in index.stale_blocks:
            index.stale_blocks[key] = self.block(obj, key)
        if recorded is not None and (obj, key) not in recorded:
            recorded[obj, key] = self.block(obj, key)

    def disturb(self, place: Place) -> None:
        if index := self._indexes.get(place[0]):
            index.stale_keys.add(place[1])

    def forget_stale(self) -> None:
        """Drop the sequences that know anchors which their cells no longer hold."""
        for obj, index in list(self._indexes.items()):
            for key, old in index.stale_blocks.items():
                if runs.mask(old.anchors) & ~runs.mask(self.block(obj, key).anchors):
                    del self._indexes[obj]
                    break

    def current(self, obj: str, floating: Iterable[str], rivals: Rivals, keep: bool) -> Sequence:
        index = self._indexes.get(obj)
        if index and index.stale_blocks:
            changes = [(key, old, self.block(obj, key)) for key, old in index.stale_blocks.items()]
            index.stale_blocks = {}
            if index.sequence.has_strays or not _update(index.sequence, changes, index.masks):
                del self._indexes[obj]
                index = None
        if index is None:
            index = self._build(obj, keep)
            index.stale_keys.update(floating)
        while index.stale_keys:
            key = index.stale_keys.pop()
            if found := rivals(obj, key):
                index.sequence.adopt(int(key, 16))
                index.sequence.show(int(key, 16), (found[0][2],))
            else:
                index.sequence.hide(int(key, 16), 1)
        return index.sequence

    def _build(self, obj: str, keep: bool) -> _Index:
        blocks = blocks_of(self._cells, obj, free=keep)
        changes = [(key, _NO_BLOCK, block) for key, block in blocks.items()]
        index = _Index()
        _update(index.sequence, changes, {})
        if obj[0] == LIST:
            index.stale_keys.update(self._cells.scan(section(ENTRY, obj), free=keep))
        if keep:
            if len(self._indexes) >= _MAX_KEPT:
                del self._indexes[next(iter(self._indexes))]
            self._indexes[obj] = index
            self.weight += sum(len(block.anchors) for block in blocks.values())
            self.weight += len(index.sequence) if obj[0] == LIST else len(index.sequence) // 32
        return index


def _update(sequence: Sequence, changes: list[tuple[str, Block, Block]], masks: Masks) -> bool:
    """Apply blocks' changes. Returns False if anchors went, which takes a new sequence."""
    anchors: list[tuple[int, int, int]] = []
    hidden: list[tuple[int, int]] = []
    shown = []
    for key, old, new in changes:
        start = block_start(key)
        known, was = masks.get(key) or (runs.mask(old.anchors), old.shown())
        anchored, now = known if old.anchors is new.anchors else runs.mask(new.anchors), new.shown()
        if known & ~anchored:
            return False
        masks[key] = anchored, now
        anchors += [(start + r[2], r[3], r[4]) for r in runs.select(new.anchors, anchored & ~known)]
        hidden += [(start + first, stop - first) for first, stop in runs.stretches(was & ~now)]
        shown += [(start + run[2], run[4]) for run in runs.select(new.content, now & ~was)]
    for position, length in hidden:
        sequence.hide(position, length)
    if len(anchors) == len(shown) == 1:
        position, content = shown[0]
        if anchors[0] == (position, len(content), runs.CONTINUES) and sequence.extend(*shown[0]):
            return True
    for anchor in sorted(anchors, key=lambda anchor: age(anchor[0])):
        sequence.integrate(*anchor)
    for position, content in shown:
        sequence.show(position, content)
    return True
