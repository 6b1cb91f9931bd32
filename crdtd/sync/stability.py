"""Causal stability: which dots every write that is still to come will have seen.

Each writer reports the oldest state that it still accepts as a base, together with all that it had
on disk when it stopped accepting older ones. Once we hold the latter, nothing that missed the
former can arrive any more. A report stays true, so it counts after its device has gone offline.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from crdtd.lattice import encoding
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import Counter, ReplicaId, Vector, covers
from crdtd.sync.board import Board

TOPIC = "stability"
_SHAPE = tuple[bytes, tuple[tuple[ReplicaId, Counter, Counter], ...]]


class Report(NamedTuple):
    roster: bytes
    durable: Vector
    oldest_base: Vector

    def encode(self) -> bytes:
        rows = [(r, last, self.oldest_base.get(r, 0)) for r, last in sorted(self.durable.items())]
        return encoding.encode((self.roster, rows))

    @classmethod
    def decode(cls, data: bytes) -> "Report":
        roster, rows = encoding.decode(data, _SHAPE)
        return cls(roster, {r: last for r, last, _ in rows}, {r: base for r, _, base in rows})


class Stability:
    def __init__(self, board: Board, device: str) -> None:
        self._board = board
        self._device = device
        self._reports: dict[str, Report] = {}
        self._matured: dict[str, Report] = {}
        board.listeners.append(self._heard)

    def _heard(self, device: str, topic: str, body: bytes | None) -> None:
        if topic == TOPIC and body is not None:
            with suppress(Malformed):
                self._reports[device] = Report.decode(body)

    def report(self, roster: bytes, durable: Vector, oldest_base: Vector) -> None:
        """Tell the others, unless only `durable` changed: that alone makes nothing stable."""
        last = self._reports.get(self._device)
        news = last is None or last.roster != roster or not covers(last.oldest_base, oldest_base)
        if news:
            self._board.post(TOPIC, Report(roster, durable, oldest_base).encode())

    def _settled(self, device: str, roster: bytes, ours: Vector) -> Vector:
        """Return what one writer's outstanding and future writes have all seen."""
        latest = self._reports.get(device)
        if latest and covers(ours, latest.durable):
            self._matured[device] = latest
        report = self._matured.get(device)
        # With another roster, it may know of a writer that we do not.
        if report is None or report.roster != roster or not covers(ours, report.durable):
            return {}
        return report.oldest_base

    def stable(self, writers: Iterable[str], roster: bytes, ours: Vector) -> Vector:
        vectors = [self._settled(device, roster, ours) for device in writers]
        lowest = {r: min((vector.get(r, 0) for vector in vectors), default=0) for r in ours}
        return {replica: counter for replica, counter in lowest.items() if counter}

    def lagging(self, writers: Iterable[str], roster: bytes, ours: Vector) -> list[str]:
        """Return the writers but for whom more would be stable."""
        own = self._settled(self._device, roster, ours)
        return [
            device for device in writers if not covers(self._settled(device, roster, ours), own)
        ]

    def turn(self, writers: Iterable[str]) -> int:
        """Return how many reachable writers get to collect before we do."""
        reachable = {device for device, _, _ in self._board.notices(TOPIC)}
        return sum(device < self._device and device in reachable for device in writers)
