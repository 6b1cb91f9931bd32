"""Which of the contents that a file has had was a save made from?

An editor may save a buffer that it loaded before the mirror last wrote the file. Taken at its
word, that save removes other people's edits. Only its content can tell. Of the change from an
older content to a newer one, a save made from the newer holds all, and one from the older none.
"""

import math
from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from crdtd.mirror.formats import Format

# In the units of a format's `weigh`, which are about letters:
CHANCE = 16  # two people's separate edits may have this much in common
PROOF = 64  # nobody types this much of an edit without having seen it

_UNITS_AT_ONCE = 4096


class Origin(NamedTuple):
    position: int  # of the content to merge against
    doubtful: bool  # the save drops edits that its author may never have seen


class Passage(NamedTuple):
    """One edit between two contents, and how much of what it inserted a save holds and lacks."""

    kept: float
    lost: float
    undone: bool


def distance(format: Format, old: Any, new: Any, limit: float = math.inf) -> float:
    """It stops counting once beyond `limit`, since weighing a whole book is slow."""
    total = 0.0
    for a, b, c, d in format.edits(old, new):
        for value, start, stop in (old, a, b), (new, c, d):
            for at in range(start, stop, _UNITS_AT_ONCE):
                total += format.weigh(value, at, min(at + _UNITS_AT_ONCE, stop))
                if total > limit:
                    return total
    return total


def find_origin(
    saved: Any, contents: Sequence[Any], format: Format, gaps: Container[int] = ()
) -> Origin:
    """`contents` are the last save and what the mirror wrote since, oldest first.

    Before the positions in `gaps`, the file had contents that are no longer known.
    """
    newest = len(contents) - 1
    if newest == 0:
        return Origin(0, doubtful=False)
    away = [distance(format, content, saved) for content in contents]

    def kept_and_lost(older: int, newer: int) -> tuple[float, float]:
        change = distance(format, contents[older], contents[newer])
        kept = (change + away[older] - away[newer]) / 2
        return kept, change - kept

    def has_seen(older: int) -> bool:
        kept, lost = kept_and_lost(older, nearest)
        if lost <= 0 or nearest in gaps:  # it may be one of those, which hold most of the next
            return lost <= 0
        if lost < 1:  # such as a ticked box
            return kept >= 1 and kept > 8 * lost
        return kept > 4 * lost and _was_read(format, contents[older], contents[nearest], saved)

    nearest = min(reversed(range(len(contents))), key=away.__getitem__)
    # With no edit of its own, a stale buffer looks exactly like a deliberate undo.
    if nearest < newest and not (away[nearest] and _unseen(*kept_and_lost(nearest, newest))):
        return Origin(newest, doubtful=True)
    return Origin(nearest, doubtful=not all(map(has_seen, range(nearest))))


def continues(format: Format, older: Any, newer: Any, saved: Any) -> bool:
    """Does a save hold what was inserted between two contents, so that it came after both?"""
    passages = list(_passages(format, older, newer, saved))
    kept, lost = sum(p.kept for p in passages), sum(p.lost for p in passages)
    return (kept >= 1 and lost < 1) or (kept >= CHANCE and kept > 4 * lost)


def predates(format: Format, older: Any, arrived: Any, origin: Any, saved: Any) -> bool:
    """Does a save drop part of an edit that arrived, and at least half of all changes since?"""
    edited = distance(format, origin, saved)
    if (away := distance(format, older, saved, limit=edited)) > edited:
        return False
    held = distance(format, older, origin) - distance(format, arrived, origin)
    return away - distance(format, arrived, saved) < held


def _unseen(kept: float, lost: float) -> bool:
    return kept < 1 or (kept < CHANCE and lost > 8 * kept)


def _was_read(format: Format, older: Any, newer: Any, saved: Any) -> bool:
    """Two people may delete or paste the same passage, so that vouches for no other."""
    passages = list(_passages(format, older, newer, saved))
    skipped = any(p.undone or (p.kept < 1 and p.lost >= CHANCE) for p in passages)
    return sum(p.kept for p in passages) >= PROOF and not skipped


def _passages(format: Format, older: Any, newer: Any, saved: Any) -> Iterator[Passage]:
    later = format.edits(newer, saved)
    ends = [end for _, end, _, _ in later]
    for a, b, start, stop in format.edits(older, newer):
        lost, undone, index = 0.0, False, bisect_right(ends, start - 1)
        while index < len(later) and later[index][0] <= stop:
            low, high, c, d = later[index]
            lost += format.weigh(newer, max(low, start), min(high, stop))
            undone |= (high - low, d - c) == (stop - start, b - a)
            index += 1
        yield Passage(format.weigh(newer, start, stop) - lost, lost, undone)
