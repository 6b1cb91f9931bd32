"""One document's slots: recent changes laid over a stored state."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Protocol

from crdtd.lattice import slots
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import Cell, apply_edit
from crdtd.lattice.slots import Slot

Overlay = dict[str, dict[str, Cell]]
"""By section, then key. An empty cell hides the stored one."""

_REMEMBERED_READS = 64


class Stored(Protocol):
    """An unchanging state of a whole space."""

    def get(self, section: str, key: str) -> Cell: ...

    def get_many(self, section: str, keys: Iterable[str]) -> dict[str, Cell]: ...

    def scan(self, section: str) -> Iterator[tuple[Iterable[str], list[Cell]]]: ...

    def notable(self, prefix: str) -> Iterator[Slot]: ...


class Overrun(Exception):
    """The work is too big for the event loop. Do it again on a copy, in a thread."""


class Cells:
    def __init__(self, doc: str, stored: Stored, overlay: Overlay) -> None:
        self.doc = doc
        self.stored = stored
        self.overlay = overlay
        self.budget = math.inf
        """How many more cells or items the current request may handle."""
        self._reads: dict[Slot, Cell] = {}

    def copy(self) -> "Cells":
        """Return the same state, safe from later changes to this one."""
        overlay = {section: dict(cells) for section, cells in self.overlay.items()}
        return Cells(self.doc, self.stored, overlay)

    def rebase(self, stored: Stored) -> None:
        self.stored = stored
        self._reads.clear()

    def spend(self, cost: int) -> None:
        self.budget -= cost
        if self.budget < 0:
            raise Overrun

    def get(self, section: str, key: str) -> Cell:
        if (recent := self.overlay.get(section)) and (cell := recent.get(key)) is not None:
            return cell
        if (cell := self._reads.get((section, key))) is None:
            if len(self._reads) >= _REMEMBERED_READS:
                self._reads.clear()
            cell = self.stored.get(slots.qualify(self.doc, section), key)
            self._reads[section, key] = cell
        return cell

    def put(self, section: str, key: str, cell: Cell) -> None:
        try:
            self.overlay[section][key] = cell
        except KeyError:
            self.overlay[section] = {key: cell}

    def apply(self, delta: Delta) -> None:
        for section, keys, cells in self.edited(delta):
            self.overlay.setdefault(section, {}).update(zip(keys, cells, strict=True))

    def edited(self, delta: Delta) -> Iterator[tuple[str, Sequence[str], list[Cell]]]:
        """Yield, for each section of a delta, its keys and what their cells become."""
        for section, keys, edits in delta.sections:
            if not keys:
                continue
            recent = self.overlay.get(section, {})
            stored = [key for key in keys if key not in recent]
            old = self.stored.get_many(slots.qualify(self.doc, section), stored) if stored else {}
            cells = map(recent.get, keys, map(old.get, keys, repeat(())))
            yield section, keys, list(map(apply_edit, repeat(section), cells, edits))

    def scan(self, section: str, *, free: bool = False) -> dict[str, Cell]:
        """Return a section's cells, in no order. Building an index is `free` of the budget."""
        found: dict[str, Cell] = {}
        for keys, cells in self.stored.scan(slots.qualify(self.doc, section)):
            self.spend(0 if free else len(cells))
            found.update(zip(keys, cells, strict=True))
        if recent := self.overlay.get(section):
            self.spend(0 if free else len(recent))
            for key, cell in recent.items():
                if cell:
                    found[key] = cell
                else:
                    found.pop(key, None)
        return found

    def has_stored(self, section: str) -> bool:
        return any(self.stored.scan(slots.qualify(self.doc, section)))

    def crowded(self) -> Iterator[Slot]:
        """Yield at least every entry that holds more than one value."""
        yield slots.ROOT_SECTION, ""
        prefix = slots.body_prefix(self.doc)
        for section, key in self.stored.notable(prefix + slots.ENTRY):
            yield section.removeprefix(prefix), key
        for section, cells in self.overlay.items():
            if section[0] == slots.ENTRY:
                yield from ((section, key) for key, cell in cells.items() if len(cell) > 1)
