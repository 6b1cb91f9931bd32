"""Which of the contents that a file has had was a save made from?

An editor may save a buffer that it loaded before the mirror last wrote the file. Taken at its
word, that save removes other people's edits. Only its content can tell. Of the change from an
older content to a newer one, a save made from the newer holds all, and one from the older none.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# In the units of a format's `distance`, which are about letters:
CHANCE = 16  # two people's separate edits may have this much in common
PROOF = 64  # nobody types this much of an edit without having seen it


class Origin(NamedTuple):
    position: int  # of the content to merge against
    doubtful: bool  # the save drops edits that its author may never have seen


def find_origin(
    saved: Any, contents: Sequence[Any], distance: Callable[[Any, Any], float]
) -> Origin:
    """`contents` are the last save and what the mirror wrote since, oldest first."""
    newest = len(contents) - 1
    if newest == 0:
        return Origin(0, doubtful=False)
    away = [distance(content, saved) for content in contents]

    def kept_and_lost(older: int, newer: int) -> tuple[float, float]:
        change = distance(contents[older], contents[newer])
        kept = (change + away[older] - away[newer]) / 2
        return kept, change - kept

    nearest = min(reversed(range(len(contents))), key=away.__getitem__)
    # With no edit of its own, a stale buffer looks exactly like a deliberate undo.
    if nearest < newest and not (away[nearest] and _unseen(*kept_and_lost(nearest, newest))):
        return Origin(newest, doubtful=True)
    seen = all(_seen(*kept_and_lost(older, nearest)) for older in range(nearest))
    return Origin(nearest, doubtful=not seen)


def _seen(kept: float, lost: float) -> bool:
    return lost <= 0 or (kept >= PROOF and kept > 4 * lost)


def _unseen(kept: float, lost: float) -> bool:
    return kept < 1 or (kept < CHANCE and lost > 8 * kept)
