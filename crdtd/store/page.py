"""Pages: sorted rows, stored by column and addressed by the hash of their bytes.

Every row starts with a section and a key. A leaf's goes on `counter, replica, payload` for a
single fact, `0, 1, facts` for several, or `0, 0, columns` for runs. A branch's row describes a
child by its last slot, and goes on `hash, notable`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain
from typing import Any

from crdtd.lattice import encoding, slots
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import Cell, Fact, Vector, last_counter
from crdtd.lattice.slots import Slot
from crdtd.lattice.types import register
from crdtd.store import columns
from crdtd.store.columns import Coded

Row = tuple[Any, ...]
MAX_ROWS = 1024
MAX_LEVEL = 16
_CBOR_ARRAY = 0x80  # plus a length below 24


def pack(local_section: str, cell: Cell) -> Row:
    if local_section[0] in slots.RUN_TABLES:
        return 0, 0, columns.pack_runs(cell)
    return cell[0] if len(cell) == 1 else (0, 1, cell)


def unpack(counter: int, replica: int, payload: Any) -> Cell:
    if counter:
        return ((counter, replica, payload),)
    return payload if replica else columns.unpack_runs(payload)


def unseal(digest: bytes, compressed: bytes) -> bytes:
    plain = encoding.decompress(compressed)
    if sha256(plain).digest() != digest:
        raise Malformed("a page does not match its hash")
    return plain


@dataclass(slots=True)
class Page:
    level: int
    sections: Coded
    keys: Sequence[str]
    values: Sequence[Any]
    """The remaining columns: two that are `Coded`, and a leaf's payloads."""
    size: int = 0
    """Roughly the memory that it takes once decoded."""
    children: tuple[Sequence[Slot], Sequence[bytes]] = (), ()
    """For a decoded branch, the slots that part its children, and their hashes."""

    @classmethod
    def of(cls, level: int, rows: Sequence[Row]) -> "Page":
        sections, keys, first, second, *payloads = zip(*rows, strict=True)
        return cls(level, Coded.of(sections), keys, [Coded.of(first), Coded.of(second), *payloads])

    def rows(self) -> list[Row]:
        return list(zip(self.sections, self.keys, *self.values, strict=True))

    @property
    def last(self) -> Slot:
        return self.sections[-1], self.keys[-1]

    def span(self, section: str) -> tuple[int, int]:
        """Return the range of a section's rows, which is empty where they would be if none is."""
        names, codes = self.sections.distinct, self.sections.codes
        start = bisect_left(codes, code := bisect_left(names, section))
        if code == len(names) or names[code] != section:
            return start, start
        return start, bisect_right(codes, code, start)

    def seek(self, section: str, key: str) -> int:
        """Return the index of the first row at or after a slot."""
        return columns.bisect(self.keys, key, *self.span(section))

    def get(self, section: str, key: str) -> Cell:
        start, stop = self.span(section)
        index = columns.bisect(self.keys, key, start, stop)
        return self.cell(index) if index < stop and self.keys[index] == key else ()

    def cell(self, index: int) -> Cell:
        counters, replicas, payloads = self.values
        counter = counters.distinct[counters.codes[index]]
        return unpack(counter, replicas.distinct[replicas.codes[index]], payloads[index])

    def cells(self, start: int, stop: int) -> list[Cell]:
        counters, replicas, payloads = self.values
        counters, replicas = counters[start:stop], replicas[start:stop]
        if all(counters):
            return list(
                zip(zip(counters, replicas, payloads[start:stop], strict=True), strict=True)
            )
        return list(map(unpack, counters, replicas, payloads[start:stop]))

    def spans(self) -> Iterator[tuple[str, int, int]]:
        """Yield each section with its range of rows."""
        start, codes = 0, self.sections.codes
        while start < len(codes):
            stop = bisect_right(codes, code := codes[start], start)
            yield self.sections.distinct[code], start, stop
            start = stop

    def _facts(self) -> Iterator[Fact]:
        return chain.from_iterable(self.cells(0, len(self.sections)))

    def is_covered_by(self, vector: Vector) -> bool:
        """Tell whether a vector has seen every fact in this leaf."""
        counters, replicas = self.values[0].distinct, self.values[1].distinct
        if all(counters) and max(counters) <= min([vector.get(r, 0) for r in replicas]):
            return True
        return all(last_counter(fact) <= vector.get(fact[1], 0) for fact in self._facts())

    def has_any_seen_by(self, vector: Vector) -> bool:
        counters, replicas = self.values[0].distinct, self.values[1].distinct
        if all(counters) and min(counters) > max([vector.get(r, 0) for r in replicas]):
            return False
        return any(fact[0] <= vector.get(fact[1], 0) for fact in self._facts())

    def notable_rows(self) -> Iterator[int]:
        """Yield the rows that can lead to a conflict: rival values, graves and moves."""
        if self.level:
            yield from (index for index, notable in enumerate(self.values[1]) if notable)
            return
        counters = self.values[0]
        are_single = all(counters.distinct)
        for section, start, stop in self.spans():
            local = slots.unqualify(section)[1]
            if local in (slots.GRAVES, slots.MOVES):
                yield from range(start, stop)
            elif local[0] == slots.ENTRY and not are_single:
                crowded = (i for i, count in enumerate(counters[start:stop], start) if not count)
                yield from (i for i in crowded if len(register.rivals(self.cell(i))) > 1)

    def summary(self, digest: bytes) -> Row:
        """Return the row that stands for this page in its parent."""
        return *self.last, digest, next(self.notable_rows(), None) is not None

    def encode(self) -> tuple[bytes, bytes]:
        """Return the page's hash and its compressed bytes."""
        sections, (first, second, *payloads) = self.sections, self.values
        fields = [self.level, sections.distinct, sections.codes, *columns.fuse(self.keys)]
        fields += first.distinct, first.codes, second.distinct, second.codes
        if payloads and all(second.distinct):
            fields += columns.fuse(payloads[0])
        elif payloads:
            rows = list(zip(second, payloads[0], strict=True))
            fields += columns.fuse([payload for replica, payload in rows if replica])
            fields += columns.flatten([payload for replica, payload in rows if not replica])
        encoded = [bytes([_CBOR_ARRAY + len(fields)]), *map(encoding.encode, fields)]
        plain = b"".join(encoded)
        return sha256(plain).digest(), encoding.compress(*encoded)

    @classmethod
    def decode(cls, digest: bytes, compressed: bytes) -> "Page":
        """Decode a page that was made or vetted here. Raises `Malformed` on a wrong hash."""
        plain = unseal(digest, compressed)
        return cls.from_fields(encoding.decode_unchecked(plain), len(plain))

    @classmethod
    def from_fields(cls, fields: Sequence[Any], encoded_bytes: int) -> "Page":
        level, sections, keys = fields[0], Coded(*fields[1:3]), columns.split(*fields[3:5])
        values: list[Any] = [Coded(*fields[5:7]), Coded(*fields[7:9])]
        if fields[11:]:
            plain_rows = iter(columns.split(*fields[9:11]))
            run_rows = columns.unflatten(fields[11:])
            values.append([next(plain_rows if replica else run_rows, ()) for replica in values[1]])
        elif not level:
            values.append(columns.split(*fields[9:11]))
        size = encoded_bytes * (1 if type(values[-1]) is columns.Strings else 5)
        size += (
            600 + 100 * len(fields[1]) + 40 * len(fields[5]) + 8 * len(fields[2]) * (not fields[3])
        )
        page = cls(level, sections, keys, values, size)
        if level:
            page.children = list(zip(sections, keys, strict=True))[:-1], values[0][:]
        return page
