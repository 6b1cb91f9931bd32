"""The context: every dot that a state has seen."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, NamedTuple

from msgspec import Meta

from crdtd.lattice import encoding
from crdtd.lattice.facts import Counter, ReplicaId


class Head(NamedTuple):
    """How far one replica's writes have been seen."""

    replica: ReplicaId
    counter: Counter
    changes: Counter
    """How many transactions that makes; counters skip, so they cannot tell."""
    digest: Annotated[int, Meta(ge=0, lt=1 << 32)]
    """A checksum chained over its deltas. Two digests at one counter mean that it forked."""
    device: Annotated[str, Meta(max_length=128)]


class Context:
    """A version vector, and the head of each replica in it."""

    def __init__(self, heads: Iterable[Head] = ()) -> None:
        self.heads: dict[int, Head] = {}
        self.vector: dict[int, int] = {}
        self.clock = 0
        self.tick = 0
        """How many times any head has advanced here."""
        self._ticks: dict[int, int] = {}  # in the order in which replicas last advanced
        self.include(heads)

    def advance(self, head: Head) -> None:
        replica, counter = head[:2]
        if counter > self.vector.get(replica, 0):
            self.tick += 1
            self._ticks.pop(replica, None)
            self._ticks[replica] = self.tick
            self.heads[replica] = head
            self.vector[replica] = counter
            self.clock = max(self.clock, counter)

    def include(self, heads: Iterable[Head]) -> None:
        for head in heads:
            self.advance(head)

    def copy(self) -> "Context":
        other = Context()
        other.heads, other.vector = dict(self.heads), dict(self.vector)
        other.clock, other.tick, other._ticks = self.clock, self.tick, dict(self._ticks)
        return other

    def advanced_since(self, tick: int) -> list[Head]:
        """Return the heads that advanced after a tick, without visiting the others."""
        newer = []
        for replica, advanced in reversed(self._ticks.items()):
            if advanced <= tick:
                break
            newer.append(self.heads[replica])
        return newer

    def changes_ahead_of(self, other: "Context") -> int:
        known = other.heads
        return sum(
            max(0, head.changes - (known[replica].changes if replica in known else 0))
            for replica, head in self.heads.items()
        )

    def forked_from(self, head: Head) -> bool:
        ours = self.heads.get(head.replica)
        return ours is not None and ours.counter == head.counter and ours.digest != head.digest

    def encode(self) -> bytes:
        return encoding.encode(sorted(map(tuple, self.heads.values())))

    @classmethod
    def decode(cls, data: bytes) -> "Context":
        return cls(encoding.decode(data, list[Head]))

    def fingerprint(self) -> bytes:
        return sha256(self.encode()).digest()[:16]
