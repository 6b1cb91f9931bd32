"""Decides which snapshots and log entries a store still needs, and drops the rest.

The log reaches back without gaps to some snapshot, and gives every version since. Before that only
snapshots remain, fewer the older they are. Nothing that a base may need goes, whatever its size.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from crdtd.replica import past
from crdtd.replica.replica import Replica
from crdtd.replica.views import OLDEST_BASE
from crdtd.store.log import Snapshot

_SNAPSHOTS_PER_DOUBLING = 8
"""Of age. So two neighbours are at most about an eighth of their age apart."""
_ENTRIES_PER_SNAPSHOT = 256
"""Where there is a log, this bounds how much of it reading an old version replays."""
_WORTH_A_SWEEP = 32
_SNAPSHOTS_PER_WINDOW = 32
"""Without history. The past goes a snapshot at a time, so this bounds how late it goes."""


@dataclass(frozen=True)
class Retention:
    history: float
    base_window: float
    """Both in seconds."""
    log_bytes: int = 8 << 20
    page_bytes: int = 256 << 20
    """What history may take beyond the base window."""

    @property
    def is_forgetful(self) -> bool:
        """It keeps nothing but what a base may need."""
        return self.history <= self.base_window


def _latest_before(snapshots: list[Snapshot], time: float) -> int:
    return next((s.number for s in reversed(snapshots) if s.time <= time), 0)


def expire(replica: Replica, retention: Retention) -> tuple[bool, float]:
    """Drop what has grown too old. Returns whether anything went, and when more may."""
    now, log = replica.now(), replica.log
    snapshots = log.snapshots()
    spans = retention.base_window, max(retention.history, retention.base_window)
    base, oldest = (_latest_before(snapshots, now - span) for span in spans)
    logged = max(oldest, past.first_logged(replica))
    if advanced := base > log.progress(OLDEST_BASE):
        older = [s for s in snapshots if oldest <= s.number <= base]
        oldest = max(oldest, _oldest_affordable(replica, snapshots, older, retention.page_bytes))
        logged = max(logged, oldest, _start_of_log(replica, older, logged, retention.log_bytes))
    dropped = [s.number for s in snapshots if s.number < oldest]
    kept = snapshots[len(dropped) :]
    longest = retention.base_window / _SNAPSHOTS_PER_WINDOW if retention.is_forgetful else math.inf
    spare = _spare(kept, now, longest, logged, {base, oldest, logged, *log.jumps_after(logged)})
    dropped += spare if dropped or len(spare) >= _WORTH_A_SWEEP else []
    trim = min((s.since for s in kept if s.number >= logged), default=0) if logged else 0
    trimming = (log.first_number() or math.inf) <= trim
    with replica.database.transaction():
        if advanced:
            log.set_progress(OLDEST_BASE, base)
        log.drop_snapshots(dropped)
        if trimming:
            log.trim(trim)
    times = (s.time + span for s in kept for span in spans)
    return bool(dropped or trimming), min((t for t in times if t > now), default=math.inf)


def _spare(
    snapshots: list[Snapshot], now: float, longest: float, logged: int, needed: set[int]
) -> list[int]:
    """Keep the last snapshot of each period. Periods double with age, and nest."""
    spare = []
    for snapshot, following in pairwise(snapshots):
        seconds = min((now - snapshot.time) / _SNAPSHOTS_PER_DOUBLING, longest)
        period = 2 ** int(math.log2(max(seconds, 1)))
        ends_period = snapshot.time // period != following.time // period
        ends_stretch = len({s.number // _ENTRIES_PER_SNAPSHOT for s in (snapshot, following)}) > 1
        if snapshot.number > logged:
            useful = ends_period or ends_stretch
        else:
            useful = ends_period and snapshot.since == snapshot.number
        if not useful and snapshot.number not in needed:
            spare.append(snapshot.number)
    return spare


def _start_of_log(replica: Replica, older: list[Snapshot], logged: int, budget: int) -> int:
    """Return the number from which the log up to the oldest base fits a budget."""
    numbers = [logged, *(s.number for s in older if s.number > logged)]
    for after, through in reversed(list(pairwise(numbers))):
        if (budget := budget - replica.log.bytes_between(after, through)) < 0:
            return through
    return logged


def _oldest_affordable(
    replica: Replica, snapshots: list[Snapshot], older: list[Snapshot], budget: int
) -> int:
    """Return the number from which the pages that only history needs fit a budget."""
    if len(older) < 2 or replica.database.size() <= budget:
        return 0
    pages, sizes = replica.pages, replica.pages.sizes()
    loose = sizes.keys() - pages.reachable(
        s.root for s in snapshots if s.number >= older[-1].number
    )
    for snapshot, following in reversed(list(pairwise(older))):
        own = pages.reachable([snapshot.root], among=loose) & loose
        loose -= own
        if (budget := budget - sum(sizes[digest] for digest in own)) < 0:
            return following.number
    return 0


def garbage(replica: Replica) -> list[bytes]:
    """Return the pages that no snapshot or reader leads to. No tree may be in the making."""
    stored = replica.pages.hashes()
    kept = replica.pages.reachable(snapshot.root for snapshot in replica.log.snapshots())
    # A pinned tree may have gaps: a repair's, under way or cut off, or one that was not saved.
    kept |= replica.pages.reachable(replica.pages.pinned() - kept, among=stored)
    return sorted(stored - kept)
