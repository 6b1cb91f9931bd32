"""Decides which snapshots and log entries a store still needs, and drops the rest."""

from dataclasses import dataclass

from crdtd.replica.replica import Replica
from crdtd.replica.views import OLDEST_BASE
from crdtd.store.log import Snapshot


@dataclass(frozen=True)
class Retention:
    """In seconds."""

    history: float
    base_window: float


def _latest_before(snapshots: list[Snapshot], time: float) -> Snapshot | None:
    return next((s for s in reversed(snapshots) if s.time <= time), None)


def expire(replica: Replica, retention: Retention) -> float | None:
    """Drop what has grown too old. Returns the wall time at which there may be more to do."""
    now, log = replica.now(), replica.log
    snapshots = log.snapshots()
    spans = retention.base_window, max(retention.history, retention.base_window)
    oldest_base, oldest_kept = (_latest_before(snapshots, now - span) for span in spans)
    with replica.database.transaction():
        if oldest_base and oldest_base.number > log.progress(OLDEST_BASE):
            log.set_progress(OLDEST_BASE, oldest_base.number)
        if oldest_kept:
            log.drop_snapshots([s.number for s in snapshots if s.number < oldest_kept.number])
            log.trim(oldest_kept.since)
    return min((s.time + span for s in snapshots for span in spans if s.time + span > now), default=None)


def garbage(replica: Replica) -> list[bytes]:
    """Return the pages that no snapshot or reader leads to. No tree may be in the making."""
    stored = replica.pages.hashes()
    roots = {snapshot.root for snapshot in replica.log.snapshots()} | replica.pages.pinned()
    return sorted(stored - replica.pages.reachable(roots & stored))
