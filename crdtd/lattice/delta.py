"""Deltas: what a transaction adds and retires in one document."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from crdtd.lattice import encoding, validation
from crdtd.lattice.context import Context, Head
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import MAX_COUNTER, Counter, Edit, ReplicaId, Vector

Edits = Mapping[str, Mapping[str, Edit]]
"""By section, then key."""

_MAX_DOTS = 1 << 30


class Header(NamedTuple):
    replica: ReplicaId
    previous: Counter
    """The last counter of the author's previous delta, or 0."""
    previous_digest: Annotated[int, Meta(ge=0, lt=1 << 32)]
    first: Counter
    last: Counter
    changes: Annotated[int, Meta(ge=0, le=_MAX_DOTS)]
    """How many transactions it holds. Housekeeping has none."""
    time: Counter
    """The author's wall clock, in seconds. Only history shows it."""
    needs: tuple[tuple[ReplicaId, Counter], ...]
    """The vector entries that advanced since the previous delta."""
    device: Annotated[str, Meta(max_length=128)]
    """Empty after the replica's first delta."""
    doc: str
    landmark: tuple[Counter, Annotated[bytes, Meta(max_length=8)]] | None = None
    """In the author's first delta of a second: how far back the last such one began, and a salt."""


@dataclass(slots=True)
class Delta:
    header: Header
    sections: Any
    """`(section, keys, edits)` for each section."""
    encoded: bytes

    @classmethod
    def build(cls, header: Header, edits: Edits) -> "Delta":
        sections = [(name, (*slots,), (*slots.values(),)) for name, slots in edits.items()]
        fields = tuple(header) if header.landmark else header[:-1]
        return cls(header, sections, encoding.encode((fields, sections)))

    @classmethod
    def load(cls, encoded: bytes) -> "Delta":
        """Decode a delta that this device has checked before."""
        header, sections = encoding.decode_unchecked(encoded)
        return cls(Header(*header), sections, encoded)

    @classmethod
    def parse(cls, encoded: bytes) -> "Delta":
        """Decode a peer's delta. Raises `Malformed` unless it is safe to apply and to read."""
        header, sections = encoding.decode(encoded, _SHAPE)
        if not header.previous < header.first <= header.last < header.first + _MAX_DOTS:
            raise Malformed("a delta's counters are out of order")
        if len({name for name, _, _ in sections}) < len(sections):
            raise Malformed("a delta repeats a section")
        validation.check_document_name(header.doc)
        for name, keys, edits in sections:
            validation.check_edits(name, keys, edits, header.replica, header.first, header.last)
        return cls(header, sections, encoded)

    def edits(self) -> Iterator[tuple[str, str, Edit]]:
        for name, keys, edits in self.sections:
            for key, edit in zip(keys, edits, strict=True):
                yield name, key, edit

    def is_seen_by(self, vector: Vector) -> bool:
        return self.header.last <= vector.get(self.header.replica, 0)

    def is_ready_for(self, context: Context) -> bool:
        """Tell whether a state with this context has everything that the delta's author had."""
        header, seen = self.header, context.vector
        return (
            seen.get(header.replica, 0) == header.previous
            and header.first <= context.clock + 1
            and all(seen.get(replica, 0) >= counter for replica, counter in header.needs)
        )

    def contradicts(self, context: Context) -> bool:
        """Tell whether the context holds another history of this delta's replica."""
        header, head = self.header, context.heads.get(self.header.replica)
        if head is None or not header.previous <= head.counter < header.last:
            return False
        return (head.counter, head.digest) != (header.previous, header.previous_digest)


_SHAPE = tuple[Header, tuple[tuple[str, tuple[str, ...], tuple[Any, ...]], ...]]


def next_head(context: Context, header: Header, encoded: bytes) -> Head:
    before = context.heads.get(header.replica) or Head(header.replica, 0, 0, 0, header.device)
    digest = zlib.crc32(encoded, before.digest)
    changes = min(before.changes + header.changes, MAX_COUNTER)  # either may be forged
    return Head(header.replica, header.last, changes, digest, before.device)
