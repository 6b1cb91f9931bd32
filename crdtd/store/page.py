"""Pages: sorted rows, stored by column and addressed by the hash of their bytes.

Every row starts with a section and a key. A leaf's goes on `counter, replica, payload` for a
single fact, `0, 1, facts` for several, or `0, 0, columns` for runs. A branch's row describes a
child by its last slot, and goes on `hash, notable`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, groupby, repeat
from operator import lt
from typing import Annotated, Any

from msgspec import Meta

from crdtd.lattice import encoding, slots, validation
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import Cell, Counter
from crdtd.lattice.slots import Slot
from crdtd.lattice.types import register

Row = tuple[Any, ...]
MAX_ROWS = 1024
MAX_LEVEL = 16
_ARRAY_OF_SIX = b"\x86"


def pack(local_section: str, cell: Cell) -> Row:
    if local_section[0] in slots.RUN_TABLES:
        # Typing keeps counter and offset in step, so their difference repeats and compresses.
        rows = [
            (counter - offset, replica, offset, *rest) for counter, replica, offset, *rest in cell
        ]
        return 0, 0, tuple(zip(*rows, strict=True))
    return cell[0] if len(cell) == 1 else (0, 1, cell)


def unpack(counter: int, replica: int, payload: Any) -> Cell:
    if counter:
        return ((counter, replica, payload),)
    if replica:
        return payload  # type: ignore[no-any-return]
    return tuple(
        (base + offset, author, offset, length, data)
        for base, author, offset, length, data in zip(*payload, strict=True)
    )


def unseal(digest: bytes, compressed: bytes) -> bytes:
    plain = encoding.decompress(compressed)
    if sha256(plain).digest() != digest:
        raise Malformed("a page does not match its hash")
    return plain


def _tally(column: Sequence[Any]) -> list[tuple[Any, int]]:
    return [(value, len(list(group))) for value, group in groupby(column)]


def _expand(tallied: Sequence[tuple[Any, int]]) -> list[Any]:
    return list(chain.from_iterable(repeat(value, count) for value, count in tallied))


@dataclass(slots=True)
class Page:
    level: int
    sections: Sequence[str]
    keys: Sequence[str]
    values: Sequence[Sequence[Any]]
    """The remaining columns."""
    size: int = 0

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

    def summary(self, digest: bytes) -> Row:
        """Return the row that stands for this page in its parent."""
        return *self.last, digest, next(self.notable_rows(), None) is not None

    def encode(self) -> tuple[bytes, bytes]:
        """Return the page's hash and its compressed bytes."""
        first, second, *payloads = self.values
        fields = self.level, _tally(self.sections), self.keys, first, _tally(second)
        head = _ARRAY_OF_SIX + b"".join(map(encoding.encode, fields))
        tail = encoding.encode(payloads)
        self.size = len(head) + len(tail)
        return sha256(head + tail).digest(), encoding.compress(head, tail)

    @classmethod
    def decode(cls, digest: bytes, compressed: bytes, *, trusted: bool = True) -> "Page":
        """Raises `Malformed` on a wrong hash and, unless `trusted`, on any unsafe content."""
        plain = unseal(digest, compressed)
        fields = encoding.decode_unchecked(plain)
        if not trusted:
            _check_fields(fields)
        level, sections, keys, first, second, payloads = fields
        page = cls(level, _expand(sections), keys, (first, _expand(second), *payloads), len(plain))
        if not trusted:
            _check_rows(page)
        return page


_Count = Annotated[int, Meta(ge=1, le=MAX_ROWS)]
_Level = Annotated[int, Meta(ge=0, le=MAX_LEVEL)]
_Names = tuple[
    tuple[tuple[str, _Count], ...], Annotated[tuple[str, ...], Meta(max_length=MAX_ROWS)]
]
_Replica = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
_LEAF = tuple[tuple[Counter, ...], tuple[tuple[_Replica, _Count], ...], tuple[tuple[Any, ...]]]
_Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
_BRANCH = tuple[tuple[_Hash, ...], tuple[tuple[bool, _Count], ...], tuple[()]]


def _check_fields(fields: Any) -> None:
    level, *columns = encoding.check(fields, tuple[_Level, Any, Any, Any, Any, Any])
    sections, keys = encoding.check(columns[:2], _Names)
    first, second, rest = encoding.check(columns[2:], _BRANCH if level else _LEAF)
    lengths = {sum(count for _, count in tallied) for tallied in (sections, second)}
    if not keys or {*lengths, len(first), *map(len, rest)} != {len(keys)}:
        raise Malformed("a page's columns differ in length")
    names = [name for name, _ in sections]
    if not all(map(lt, names, names[1:])):
        raise Malformed("a page's sections are out of order")


def _check_rows(page: Page) -> None:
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
        counters, replicas, payloads = (column[start:stop] for column in page.values)
        if not all(counters) or not all(replicas) or local[0] in slots.RUN_TABLES:
            payloads = [fact[-1] for i in range(start, stop) for fact in _checked(page, i, local)]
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
