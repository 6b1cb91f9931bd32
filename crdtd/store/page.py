"""Pages: sorted rows, stored by column and addressed by the hash of their bytes.

Every row starts with a section and a key. A leaf's goes on `counter, replica, payload` for a
single fact, `0, 1, facts` for several, or `0, 0, columns` for runs. A branch's row describes a
child by its last slot, and goes on `hash, notable`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from operator import lt
from typing import Annotated, Any

from msgspec import Meta

from crdtd.lattice import encoding, slots, validation
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import Cell, Counter, Vector, last_counter
from crdtd.lattice.runs import BLOCK_BITS
from crdtd.lattice.slots import Slot
from crdtd.lattice.types import register
from crdtd.store import columns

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
    sections: Sequence[str]
    keys: Sequence[str]
    values: Sequence[Sequence[Any]]
    """The remaining columns."""
    size: int = 0
    """Roughly the memory that it takes once decoded."""

    @classmethod
    def of(cls, level: int, rows: Sequence[Row]) -> "Page":
        sections, keys, *values = zip(*rows, strict=True)
        return cls(level, sections, keys, values)

    def rows(self) -> list[Row]:
        return list(zip(self.sections, self.keys, *self.values, strict=True))

    @property
    def last(self) -> Slot:
        return self.sections[-1], self.keys[-1]

    def seek(self, section: str, key: str) -> int:
        """Return the index of the first row at or after a slot."""
        start = bisect_left(self.sections, section)
        return bisect_left(self.keys, key, start, bisect_right(self.sections, section, start))

    def cell(self, index: int) -> Cell:
        counters, replicas, payloads = self.values
        return unpack(counters[index], replicas[index], payloads[index])

    def cells(self, start: int, stop: int) -> list[Cell]:
        counters, replicas, payloads = (column[start:stop] for column in self.values)
        if all(counters):
            return list(zip(zip(counters, replicas, payloads, strict=True), strict=True))
        return list(map(unpack, counters, replicas, payloads))

    def spans(self) -> Iterator[tuple[str, int, int]]:
        """Yield each section with its range of rows."""
        start = 0
        while start < len(self.keys):
            stop = bisect_right(self.sections, self.sections[start], start)
            yield self.sections[start], start, stop
            start = stop

    def is_covered_by(self, vector: Vector) -> bool:
        """Tell whether a vector has seen every fact in this leaf."""
        counters, replicas, _ = self.values
        if all(counters) and max(counters) <= min(vector.get(r, 0) for r in set(replicas)):
            return True
        facts = (fact for cell in self.cells(0, len(counters)) for fact in cell)
        return all(last_counter(fact) <= vector.get(fact[1], 0) for fact in facts)

    def notable_rows(self) -> Iterator[int]:
        """Yield the rows that can lead to a conflict: rival values, graves and moves."""
        if self.level:
            yield from (index for index, notable in enumerate(self.values[1]) if notable)
            return
        counters = self.values[0]
        for section, start, stop in self.spans():
            local = slots.unqualify(section)[1]
            if local in (slots.GRAVES, slots.MOVES):
                yield from range(start, stop)
            elif local[0] == slots.ENTRY and not all(counters[start:stop]):
                crowded = (index for index in range(start, stop) if not counters[index])
                yield from (i for i in crowded if len(register.rivals(self.cell(i))) > 1)

    def has_any_seen_by(self, vector: Vector) -> bool:
        counters, replicas, _ = self.values
        if all(counters):
            dots = set(zip(counters, replicas, strict=True))
        else:
            dots = {fact[:2] for cell in self.cells(0, len(counters)) for fact in cell}
        return any(counter <= vector.get(replica, 0) for counter, replica in dots)

    def summary(self, digest: bytes) -> Row:
        """Return the row that stands for this page in its parent."""
        return *self.last, digest, next(self.notable_rows(), None) is not None

    def encode(self) -> tuple[bytes, bytes]:
        """Return the page's hash and its compressed bytes."""
        first, second, *payloads = self.values
        where = self.level, columns.tally(self.sections), *columns.fuse(self.keys)
        fields = [*where, first, columns.tally(second)]
        if payloads:
            rows = list(zip(second, payloads[0], strict=True)) if not all(second) else []
            runs = [payload for replica, payload in rows if not replica]
            fields += columns.fuse([p for replica, p in rows if replica] if runs else payloads[0])
            fields += columns.flatten(runs) if runs else ()
        encoded = [bytes([_CBOR_ARRAY + len(fields)]), *map(encoding.encode, fields)]
        plain = b"".join(encoded)
        return sha256(plain).digest(), encoding.compress(*encoded)

    @classmethod
    def decode(cls, digest: bytes, compressed: bytes, *, trusted: bool = True) -> "Page":
        """Raises `Malformed` on a wrong hash and, unless `trusted`, on any unsafe content."""
        plain = unseal(digest, compressed)
        fields = encoding.decode_unchecked(plain)
        if not trusted:
            _check_fields(fields)
        level, sections, key_lengths, keys, first, tallied, *rest = fields
        values = [first, second := columns.expand(tallied)]
        if not level:
            payloads = columns.split(*rest[:2])
            if rest[2:]:
                plain_rows, run_rows = iter(payloads), columns.unflatten(rest[2:])
                payloads = [next(plain_rows if replica else run_rows, ()) for replica in second]
            values.append(payloads)
        keys = columns.split(key_lengths, keys)
        keys = list(keys) if level else keys  # every lookup searches the branches
        is_fused = type(values[-1]) is columns.Strings
        size = len(plain) * (1 if is_fused else 5) + 32 * len(keys) + 100 * len(sections)
        page = cls(level, columns.expand(sections), keys, values, size)
        if not trusted:
            _check_rows(page)
        return page


_Count = Annotated[int, Meta(ge=1, le=MAX_ROWS)]
_Level = Annotated[int, Meta(ge=0, le=MAX_LEVEL)]
_Lengths = Annotated[
    tuple[Annotated[int, Meta(ge=0, le=encoding.MAX_BYTES)], ...],
    Meta(max_length=MAX_ROWS << BLOCK_BITS),
]
_Replica = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
_Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
_Column = str | tuple[Any, ...]
_Numbers = tuple[int, ...]
_Rows = Meta(max_length=MAX_ROWS)
_SLOTS = tuple[_Level, Annotated[tuple[tuple[str, _Count], ...], _Rows], _Lengths, str]
_BRANCH = tuple[tuple[_Hash, ...], Annotated[tuple[tuple[bool, _Count], ...], _Rows]]
_LEAF = tuple[
    tuple[Counter, ...], Annotated[tuple[tuple[_Replica, _Count], ...], _Rows], _Lengths, _Column
]
_RUNS = tuple[_Lengths, _Numbers, _Numbers, _Numbers, _Numbers, _Lengths, _Column]


def _check_fields(fields: Any) -> None:
    fields = encoding.check(fields, tuple[Any, ...])
    level, sections, _, _ = encoding.check(fields[:4], _SLOTS)
    if level:
        encoding.check(fields[4:], _BRANCH)
    else:
        encoding.check(fields[4:8], _LEAF)
        if fields[8:]:
            encoding.check(fields[8:], _RUNS)
    names = [name for name, _ in sections]
    if not all(map(lt, names, names[1:])):
        raise Malformed("a page's sections are out of order")


def _check_rows(page: Page) -> None:
    lengths = {len(column) for column in (page.sections, page.keys, *page.values)}
    if len(lengths) != 1 or not 0 < len(page.keys) <= MAX_ROWS:
        raise Malformed("a page's columns differ in length")
    for section, start, stop in page.spans():
        keys = page.keys[start:stop]
        if not all(map(lt, keys, keys[1:])):
            raise Malformed("a page's keys are out of order")
        if page.level:
            continue
        doc, local = slots.unqualify(section)
        validation.check_document_name(doc)
        if slots.qualify(doc, local) != section:
            raise Malformed("bad section")
        counters, replicas, column = page.values
        payloads: Sequence[Any]
        if (
            not all(counters[start:stop])
            or not all(replicas[start:stop])
            or local[0] in slots.RUN_TABLES
        ):
            payloads = [fact[-1] for i in range(start, stop) for fact in _checked(page, i, local)]
        else:
            # One string stands for a column that can hold nothing else.
            payloads = column[start : start + 1 if type(column) is columns.Strings else stop]
        validation.check_contents(local, keys, payloads)


def _checked(page: Page, index: int, section: str) -> Cell:
    try:
        cell = page.cell(index)
    except (TypeError, ValueError) as error:
        raise Malformed("a badly packed cell") from error
    validation.check_cell(section, cell)
    if not cell:
        raise Malformed("an empty cell")
    return cell
