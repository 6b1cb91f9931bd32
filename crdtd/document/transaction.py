"""A transaction: the primitive edits, written straight into a document, and the delta they make."""

from typing import Any

from crdtd.document.document import Document
from crdtd.errors import TooLarge
from crdtd.lattice import objects, positions, runs, slots, validation
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Edits
from crdtd.lattice.facts import Cell, Edit, dot_of, edit_between, successor
from crdtd.lattice.objects import CLEARED, LIST, Payload, linked, moved_item
from crdtd.lattice.positions import block_key, position_key
from crdtd.lattice.slots import ENTRY, GRAVES, MARKS, MOVES, ROOT, Place, section
from crdtd.lattice.types import counter, members

_WRITE_COST = 2
NOTHING: Any = object()


class Transaction:
    """Its facts share one dot, but for sequence elements and a second fact in one slot."""

    def __init__(
        self, document: Document, replica: int, first: int, now: int, current: Cells | None = None
    ) -> None:
        """`now` is in milliseconds. `current` is the present state, if `document` is an old one."""
        self.document = document
        self.cells = document.cells
        self.replica = replica
        self.dot = first, replica
        self.now = now
        self._current = current
        self._next = first
        self._journal: list[tuple[str, str, Cell]] = []
        self._marked = {ROOT}

    @property
    def last(self) -> int:
        return max(self.dot[0], self._next - 1)

    @property
    def size(self) -> int:
        return len(self._journal)

    def savepoint(self) -> tuple[int, int]:
        return len(self._journal), self._next

    def roll_back(self, savepoint: tuple[int, int] | None = None) -> None:
        length, self._next = savepoint or (0, self.dot[0])
        self._marked = {ROOT}
        while len(self._journal) > length:
            self.document.write(*self._journal.pop())
        # The freed counters will name other positions, so no index may remember them.
        self.document.sequences.forget_stale()

    def edits(self) -> Edits:
        before = {(name, key): cell for name, key, cell in reversed(self._journal)}
        edits: dict[str, dict[str, Edit]] = {}
        overlay = self.cells.overlay
        for (name, key), old in before.items():
            if (new := overlay[name][key]) != old:
                edits.setdefault(name, {})[key] = edit_between(name, old, new)
        return edits

    def take(self, count: int) -> int:
        """Reserve counters, and return the first."""
        self._next += count
        return self._next - count

    def write(self, name: str, key: str, cell: Cell) -> None:
        self.cells.spend(_WRITE_COST)
        self._journal.append((name, key, self.cells.get(name, key)))
        self.document.write(name, key, cell)

    def state(self, name: str, key: str, payload: Payload) -> None:
        """Replace all that a slot holds with one fact."""
        self.write(name, key, ((*self.dot, payload),))

    def populate(self, name: str, payloads: dict[str, Payload]) -> None:
        """Fill a section of an object that is being created, and so is in no index yet."""
        assigned = name[2] == objects.ASSIGNED  # a named one may be here from another device
        if self.cells.overlay.get(name) or (not assigned and self.cells.has_stored(name)):
            for key, payload in payloads.items():
                self.state(name, key, payload)
        elif payloads:
            self.cells.spend(len(payloads))
            counter, replica = self.dot
            self._journal += [(name, key, ()) for key in payloads]
            self.cells.overlay[name] = {k: ((counter, replica, p),) for k, p in payloads.items()}

    def mark(self, obj: str) -> None:
        """Record an edit, which revives the object if someone removes it concurrently."""
        if obj not in self._marked:
            self._marked.add(obj)
            self.state(MARKS, obj, None)

    def assign(self, place: Place, payload: Payload) -> None:
        """Replace every value at a place."""
        obj, key = place
        claims = self.document.claims(obj, key)
        if obj[:1] == objects.MAP and len(claims) == 1 and type(claims[0][2]) is not tuple:
            self.state(f"{ENTRY}{obj}\0", key, payload)
            self.mark(obj)
        elif linked(payload):
            self.clear(place, payload)
        else:
            items = (moved_item(fact[2]) for fact in self.document.rivals(obj, key))
            self._write_scalar(place, payload, next(filter(None, items), None))

    def renew(self, place: Place, scalar: Payload) -> None:
        """Replace every value at a place with one of them, which keeps its identity."""
        self._write_scalar(place, objects.unwrapped(scalar), moved_item(scalar))

    def _write_scalar(self, place: Place, payload: Payload, moved_here: str | None) -> None:
        if moved_here or place[0][:1] == LIST:
            self._rewrite_item(place, moved_here or objects.item_id(place), payload)
        else:
            self.clear(place, payload)

    def _rewrite_item(self, place: Place, item: str, payload: Payload) -> None:
        home = objects.item_home(item)
        if home != place:
            self.clear(place, spare=item)
            name = section(ENTRY, home[0])
            links = [fact for fact in self.cells.get(name, home[1]) if linked(fact[2])]
            self.write(name, home[1], self._with(links, payload))
        elif item in self.document.outline.moves:
            # The position's own item lives elsewhere now, so this value needs a new position.
            self.insert(place[0], self.index_of(place), (payload,))
            self.clear(place)
            return
        else:
            self.clear(place, payload)
        self.mark(item)

    def _with(self, facts: list[Any], payload: Payload) -> Cell:
        """Add a fact to some of a slot's. If one is this transaction's, it takes another dot."""
        taken = any(dot_of(fact) == self.dot for fact in facts)
        # Two, since the first counter that `take` gives out is that of the shared dot.
        dot = (self.take(2) + 1, self.replica) if taken else self.dot
        return tuple(sorted([*facts, (*dot, payload)], key=dot_of))

    def index_of(self, place: Place) -> int:
        return self.document.sequence(place[0]).index_before(int(place[1], 16))

    def remove(self, place: Place, spare: str | None = None) -> None:
        self.clear(place, spare=spare)
        if place[0][:1] == objects.RW_MAP:
            self.state(section(slots.EPOCH, place[0]), place[1], None)

    def clear(self, place: Place, payload: Payload = NOTHING, spare: str | None = None) -> None:
        """Retire what a place holds, burying all its objects but `spare`, and store a payload."""
        obj, key = place
        claims = self.document.claims(obj, key)
        held = {linked(fact[2]) or moved_item(fact[2]) or ROOT for fact in claims} - {ROOT}
        key = self.document.stored_key(obj, key)
        for target in sorted(held - {spare}):
            self.bury(target)
        name = section(ENTRY, obj)
        kept = []
        if obj[:1] == LIST:
            self.retire_content(obj, int(key, 16), 1)
            if objects.item_id(place) in self.document.outline.moves:
                kept = [fact for fact in self.cells.get(name, key) if not linked(fact[2])]
        elif any(target[1] == objects.NAMED and target[0] != objects.ITEM for target in held):
            self.next_generation((obj, key))
        if payload is NOTHING and (obj == ROOT or self.has_initial(obj, key)):
            payload = CLEARED
        self.write(name, key, tuple(kept) if payload is NOTHING else self._with(kept, payload))
        self.mark(obj)

    def has_initial(self, obj: str, key: str) -> bool:
        seeded = obj[:2] == objects.MAP + objects.SEEDED
        return seeded and bool(self.cells.get(section(slots.INITIAL, obj), key))

    def generation(self, stored_place: Place) -> int:
        cell = self.cells.get(section(slots.GENERATION, stored_place[0]), stored_place[1])
        return max((fact[2] for fact in cell), default=0)

    def next_generation(self, stored_place: Place) -> None:
        obj, key = stored_place
        self.state(section(slots.GENERATION, obj), key, successor(self.generation(stored_place)))

    def bury(self, obj: str) -> None:
        self.document.outline.activate()
        self.document.settle()
        self.state(GRAVES, obj, tuple(sorted(set(self.document.outline.marks_under(obj)))))

    def relocate(self, obj: str, place: Place, *carried: Payload) -> None:
        """Give an object a new placement. A list item `carries` its value along."""
        outline = self.document.outline
        for other, skipped in outline.trace(obj)[1].items():
            self.write(MOVES, other, tuple(f for f in outline.moves[other] if f not in skipped))
            if not self.cells.get(GRAVES, other):
                # Its link went when it moved. Should no move be left, this keeps it afloat.
                self.state(GRAVES, other, ())
        # Earlier placements are the fallback for a cycle. One in the same parent would be no help.
        earlier = [] if carried else outline.moves.get(obj, ())
        fallbacks = [f for f in earlier if f[2][0] != place[0] and dot_of(f) != self.dot]
        stored = place[0], self.document.stored_key(*place)
        self.write(MOVES, obj, self._with(fallbacks, stored))
        for value in carried:
            # In a slot of its own, so that collection can drop it once it is overwritten.
            home, key = objects.item_home(obj)
            self.state(section(slots.INITIAL, home), key, value)
        self.mark(obj)

    def open_positions(self, obj: str, index: int, count: int) -> int:
        """Add anchors at an index of a sequence, and return the first position."""
        parent, side = self.document.sequence(obj).parent_for(index)
        first = self.take(count)
        position = positions.position_of(first, self.replica)
        self.add_anchors(obj, first, position, count, positions.hook(position, parent, side))
        self.mark(obj)
        return position

    def add_anchors(self, obj: str, first: int, position: int, count: int, hook: int) -> None:
        for start, length in positions.by_block(position, count):
            data = hook if start == position else runs.CONTINUES
            self._add_run(section(slots.ANCHOR, obj), first + start - position, start, length, data)

    def add_content(self, obj: str, first: int, position: int, content: Any) -> None:
        for start, length in positions.by_block(position, len(content)):
            data = content[start - position : start - position + length]
            self._add_run(
                section(slots.CONTENT, obj), first + start - position, start, length, data
            )

    def _add_run(self, name: str, first: int, position: int, length: int, data: Any) -> None:
        key = block_key(position)
        run = first, self.replica, position % runs.BLOCK, length, data
        self.write(name, key, runs.add(self.cells.get(name, key), run))

    def fill(self, obj: str, position: int, content: Any) -> None:
        """Put content at positions that `open_positions` returned."""
        self.add_content(obj, positions.counter_of(position), position, content)

    def insert(self, obj: str, index: int, content: Any) -> None:
        self.fill(obj, self.open_positions(obj, index, len(content)), content)

    def delete(self, obj: str, index: int, count: int) -> None:
        """Remove a range of a list or text."""
        self.delete_ranges(obj, list(self.document.sequence(obj).ranges(index, count)))

    def delete_ranges(self, obj: str, ranges: list[tuple[int, int]]) -> None:
        for position, length in ranges:
            if obj[0] == LIST:
                self._clear_unusual(obj, position, length)
            self.retire_content(obj, position, length)
        self.mark(obj)

    def _clear_unusual(self, obj: str, position: int, length: int) -> None:
        """Clear, one by one, the positions in a range that hold more than a scalar as inserted."""
        block = self.document.sequences.block(obj, block_key(position))
        start = position - position % runs.BLOCK
        unusual = ((1 << length) - 1) << position - start
        for _, _, offset, _, items in runs.select(block.content, unusual & block.shown()):
            for index, item in enumerate(items, offset):
                unusual ^= (not linked(item)) << index
        for first, stop in runs.stretches(unusual):
            for offset in range(first, stop):
                self.clear((obj, position_key(start + offset)))

    def retire_content(self, obj: str, position: int, length: int) -> None:
        name, key, offset = section(slots.CONTENT, obj), block_key(position), position % runs.BLOCK
        cell = rest = self.cells.get(name, key)
        for first, replica, start, count, _ in cell:
            low, high = max(start, offset), min(start + count, offset + length)
            if low < high:
                rest = runs.retire(rest, first + low - start, replica, high - low)
        if rest is cell:
            return
        self.write(name, key, rest)
        if positions.is_initial(position) and obj[1] != objects.ASSIGNED:
            # Another device may yet deliver its own copy of the initial content.
            hidden = ((1 << length) - 1) << offset
            for fact in self.cells.get(section(slots.HIDDEN, obj), key):
                hidden |= fact[2]
            self.state(section(slots.HIDDEN, obj), key, hidden)

    def increment(self, obj: str, by: int) -> None:
        name, key = section(slots.TALLY, obj), objects.replica_key(self.replica)
        while self._is_outdated(name, key):
            # Another client added here through this same replica, and the view must not learn it.
            key += "+"
        cell = counter.increment(self.cells.get(name, key), self.dot, by)
        if not validation.is_tally(cell[0][2]):
            raise TooLarge("This counter has too many digits to change. Replace it with a new one.")
        self.write(name, key, cell)
        self.mark(obj)

    def _is_outdated(self, name: str, key: str) -> bool:
        if self._current is None:
            return False
        seen = self.cells.get(name, key)
        return seen != self._current.get(name, key) and not (seen and seen[-1][:2] == self.dot)

    def set_member(self, obj: str, key: str, present: bool) -> None:
        name, slot = section(slots.MEMBER, obj), members.slot_of(obj[0], key)
        cell = self.cells.get(name, slot)
        changed = members.write(obj[0], cell, self.dot, key, present, self.now)
        if changed != cell:
            self.write(name, slot, changed)
            self.mark(obj)
