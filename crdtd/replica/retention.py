"""Decides which snapshots and log entries a store still needs, and drops the rest."""

import math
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


def expire(replica: Replica, retention: Retention) -> tuple[bool, float]:
    """Drop what has grown too old. Returns whether anything went, and when more may."""
    now, log = replica.now(), replica.log
    snapshots = log.snapshots()
    spans = retention.base_window, max(retention.history, retention.base_window)
    oldest_base, oldest_kept = (_latest_before(snapshots, now - span) for span in spans)
    dropped = [s.number for s in snapshots if oldest_kept and s.number < oldest_kept.number]
    trimming = oldest_kept and (log.first_number() or math.inf) <= oldest_kept.since
    with replica.database.transaction():
        if oldest_base and oldest_base.number > log.progress(OLDEST_BASE):
            log.set_progress(OLDEST_BASE, oldest_base.number)
        if oldest_kept:
            log.drop_snapshots(dropped)
            log.trim(oldest_kept.since)
    times = (s.time + span for s in snapshots for span in spans)
    return bool(dropped or trimming), min((t for t in times if t > now), default=math.inf)


def garbage(replica: Replica) -> list[bytes]:
    """Return the pages that no snapshot or reader leads to. No tree may be in the making."""
    stored = replica.pages.hashes()
    kept = replica.pages.reachable(snapshot.root for snapshot in replica.log.snapshots())
    # A pinned tree may have gaps: a repair's, under way or cut off, or one that was not saved.
    kept |= replica.pages.reachable(replica.pages.pinned() - kept, among=stored)
    return sorted(stored - kept)
