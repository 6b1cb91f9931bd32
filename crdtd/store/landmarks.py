"""Sparse points of each replica's history, which outlast the log and travel with snapshots.

No summary of a fixed size can show that one history continues another. So an author makes a
landmark of its first delta in each second. The two histories of a fork have different ones.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Annotated, Any, NamedTuple
from zlib import crc32

from msgspec import Meta

from crdtd.lattice import encoding
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import Counter, ReplicaId, Vector
from crdtd.store.database import Database

KEPT = 20_000
FOR_NEWCOMER = 256
"""It has nothing to compare them with, and its download should not grow with the space's age."""
_MAX_BYTES = 64 * KEPT
Checksum = Annotated[int, Meta(ge=0, lt=1 << 32)]


class Landmark(NamedTuple):
    replica: ReplicaId
    at: Counter
    """Where the replica's head stood before this step."""
    gap: Counter
    """How far before `at` the previous landmark is."""
    digest: Checksum
    """The head's, at `at`."""
    tag: Checksum
    """Tells apart two steps from one head."""

    @classmethod
    def of(cls, delta: Delta) -> "Landmark":
        header = delta.header
        gap = header.landmark[0] if header.landmark else 0
        return cls(header.replica, header.previous, gap, header.previous_digest, tag(delta.encoded))


def tag(step: bytes) -> int:
    """With a digest, it is shorter than a landmark's salt, so the two reveal no deleted value."""
    return int.from_bytes(sha256(step).digest()[:3])


def pack(landmarks: Sequence[Landmark]) -> bytes:
    return encoding.compress(encoding.encode(list(map(tuple, landmarks)))) if landmarks else b""


def unpack(data: bytes) -> list[Landmark]:
    """Raises `Malformed`."""
    return encoding.decode(encoding.decompress(data, _MAX_BYTES), list[Landmark]) if data else []


def _checksum(landmark: Sequence[Any]) -> int:
    return crc32(encoding.encode(tuple(landmark)))


class Landmarks:
    """Each row stands alone, so a missing one can hide a fork but never fake one."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, landmarks: Sequence[Landmark]) -> None:
        """Inside a transaction."""
        if landmarks:
            rows = [(*landmark, _checksum(landmark)) for landmark in landmarks]
            self._database.many("INSERT OR IGNORE INTO landmarks VALUES (?, ?, ?, ?, ?, ?)", rows)
            sql = "DELETE FROM landmarks WHERE rowid <= (SELECT max(rowid) FROM landmarks) - ?"
            self._database.all(sql, KEPT)

    def _select(self, clause: str, *parameters: object) -> list[Landmark]:
        rows = self._database.all(f"SELECT * FROM landmarks {clause}", *parameters)
        if any(_checksum(row[:-1]) != row[-1] for row in rows):
            raise self._database.damaged("a landmark is corrupt")
        return [Landmark(*row[:-1]) for row in rows]

    def within(self, vector: Vector) -> list[Landmark]:
        """Return those of a state, oldest first."""
        return [m for m in self._select("ORDER BY rowid") if m.at < vector.get(m.replica, 0)]

    def of(self, replica: int, start: int = 0) -> list[Landmark]:
        return self._select("WHERE replica = ? AND at >= ? ORDER BY at", replica, start)

    def latest(self, replica: int, counter: int) -> int:
        """Return where the last landmark before a counter is, or 0."""
        clause = "WHERE replica = ? AND at < ? ORDER BY at DESC LIMIT 1"
        return next((m.at for m in self._select(clause, replica, counter)), 0)

    def for_peer(self, ours: Vector, theirs: Vector, latest: Mapping[int, int]) -> list[Landmark]:
        """Return those of our state that a peer lacks, and one more to compare with its own."""
        if not any(theirs.values()):
            return self.within(ours)[-FOR_NEWCOMER:]
        return [
            landmark
            for replica, counter in ours.items()
            if counter != theirs.get(replica)
            for start in [min(latest.get(replica, 0), self.latest(replica, counter))]
            for landmark in self.of(replica, start)
            if landmark.at < counter
        ]

    def contradicted_by(self, theirs: Iterable[Landmark], held: Vector) -> int:
        """Return a replica whose history here has other landmarks than these, or 0."""
        comparable: dict[int, list[Landmark]] = {}
        for landmark in theirs:
            if landmark.at - landmark.gap < held.get(landmark.replica, 0):
                comparable.setdefault(landmark.replica, []).append(landmark)
        for replica, others in comparable.items():
            others.sort()
            ours = self.of(replica, others[0].at - others[0].gap)
            if _has_no_place(ours, others) or _has_no_place(others, ours):
                return replica
        return 0


def _has_no_place(landmarks: list[Landmark], history: list[Landmark]) -> bool:
    """Tell whether one of them lies where a history has none, or another."""
    places = [landmark.at for landmark in history]
    for landmark in landmarks:
        if (index := bisect_left(places, landmark.at)) == len(history):
            break
        other = history[index]
        if other.at == landmark.at:
            if (other.digest, other.tag) != (landmark.digest, landmark.tag):
                return True
        elif other.at - other.gap < landmark.at:
            return True
    return False
