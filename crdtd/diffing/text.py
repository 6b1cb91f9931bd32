"""Diff two texts the way their author changed them: by lines, then by words.

These edits are merged with other people's, so the shortest script is not the best one. If
"Monday" became "Tuesday" by keeping "day", a concurrent "Friday" would give "TuesFriday".
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from crdtd.diffing.sequences import (
    Edit,
    common_ends,
    count_removed,
    joined,
    sequence_edits,
    shifted,
)

# In scripts written without spaces (Thai, Lao, kana, Han), each character counts as a word.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_WORD_AND_SPACE = re.compile(rf"(?:{_LETTER}+|\S|^(?=\s))\s*")
_ANY_LETTER = re.compile(r"\w")
_LINE_BREAKS = re.compile(r"([\r\n]+)")

LONGEST_WORD = 64  # anything longer is data, such as hex, and is compared by character
LONGEST_COINCIDENCE = 24


def text_edits(old: str, new: str) -> list[Edit]:
    """Return edits, in code points, that turn `old` into `new`."""
    return _refined(_line_edits(old, new), old, new, _passage_edits)


def _refined(
    edits: Iterable[Edit], old: str, new: str, finer: Callable[[str, str], Iterable[Edit]]
) -> list[Edit]:
    """Replace each edit that both removes and inserts with what `finer` makes of it."""
    result: list[Edit] = []
    for edit in edits:
        old_start, old_end, new_start, new_end = edit
        if old_start == old_end or new_start == new_end:
            result.append(edit)
        else:
            inner = finer(old[old_start:old_end], new[new_start:new_end])
            result += shifted(inner, old_start, new_start)
    return joined(result)


def _in_characters(edits: Iterable[Edit], old: list[str], new: list[str]) -> list[Edit]:
    old_at, new_at = [0, *accumulate(map(len, old))], [0, *accumulate(map(len, new))]
    return [(old_at[a], old_at[b], new_at[c], new_at[d]) for a, b, c, d in edits]


def _line_edits(old: str, new: str) -> list[Edit]:
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    passages: list[Edit] = []
    for edit in _in_characters(sequence_edits(old_lines, new_lines), old_lines, new_lines):
        # One blank line is like any other, so the words around it must decide where it belongs.
        if passages and _is_separator(old[passages[-1][1] : edit[0]]):
            passages[-1] = (passages[-1][0], edit[1], passages[-1][2], edit[3])
        else:
            passages.append(edit)
    return passages


def _is_separator(lines: str) -> bool:
    return len(lines) <= LONGEST_COINCIDENCE and not _ANY_LETTER.search(lines)


def _passage_edits(old: str, new: str) -> list[Edit]:
    # Skip the common ends of a long line, up to a space, before the costly split into words.
    head, tail = common_ends(old, new)
    head = old.rfind(" ", 0, head) + 1
    space = old.find(" ", len(old) - tail)
    tail = 0 if space < 0 else len(old) - space
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]

    edits = _refined(_word_edits(old, new), old, new, _trimmed)
    edits = _refined(_without_coincidences(edits, old), old, new, _line_by_line)
    return shifted(edits, head, head)


def _word_edits(old: str, new: str) -> list[Edit]:
    """Align the words whatever the spaces between them, so that rewrapping keeps every word."""
    old_parts, new_parts = _WORD_AND_SPACE.findall(old), _WORD_AND_SPACE.findall(new)
    old_words, new_words = list(map(str.rstrip, old_parts)), list(map(str.rstrip, new_parts))
    changed = sequence_edits(old_words, new_words)
    edits: list[Edit] = []
    i = j = 0
    for edit in [*changed, (len(old_parts), len(old_parts), len(new_parts), len(new_parts))]:
        respaced = (k for k in range(edit[0] - i) if old_parts[i + k] != new_parts[j + k])
        edits += [(i + k, i + k + 1, j + k, j + k + 1) for k in respaced]
        edits.append(edit)
        i, j = edit[1], edit[3]
    return joined(_spare_words(edits, old_parts, new_parts, old_words, new_words))


def _spare_words(
    edits: list[Edit], old_parts: list[str], new_parts: list[str], old: list[str], new: list[str]
) -> Iterator[Edit]:
    """Yield the edits in characters. Where only the space after a word changed, the word stays."""
    for edit, (a, b, c, d) in zip(edits, _in_characters(edits, old_parts, new_parts), strict=True):
        i, old_end, j, new_end = edit
        kept = len(old[i]) if i < old_end and j < new_end and old[i] == new[j] else 0
        yield a + kept, b, c + kept, d


def _trimmed(old: str, new: str) -> list[Edit]:
    """Narrow a change of words: to the letters typed or erased, or else to the whole words."""
    head, tail = common_ends(old, new)
    if head + tail < min(len(old), len(new)):
        if all(max(map(len, side.split()), default=0) > LONGEST_WORD for side in (old, new)):
            edits = sequence_edits(old, new)
            if 8 * count_removed(edits) < len(old):  # any more, and the matches are chance
                return edits
        head = head - len(old[:head].lstrip())
        tail = tail - len(old[len(old) - tail :].rstrip())
    return [(head, len(old) - tail, head, len(new) - tail)]


def _without_coincidences(edits: list[Edit], old: str) -> list[Edit]:
    """Make one edit of a rewritten phrase, though both wordings happen to hold a "the"."""
    result: list[Edit] = []
    for edit in edits:
        while result and _is_coincidence(result[-1], edit, old):
            before = result.pop()
            edit = (before[0], edit[1], before[2], edit[3])
        result.append(edit)
    return result


def _is_coincidence(before: Edit, after: Edit, old: str) -> bool:
    """Is the match between two edits small beside each, and beside all they remove and insert?"""
    if after[0] - before[1] > LONGEST_COINCIDENCE:
        return False
    match = old[before[1] : after[0]]
    removed = before[1] - before[0], after[1] - after[0]
    inserted = before[3] - before[2], after[3] - after[2]
    size = len(match.strip())
    smaller_edit = min(max(removed[0], inserted[0]), max(removed[1], inserted[1]))
    rewritten = min(sum(removed), sum(inserted))
    return "\n" not in match and size < smaller_edit and 4 * size < rewritten


def _line_by_line(old: str, new: str) -> list[Edit]:
    """Keep the breaks between rewritten lines: a line that someone else adds is anchored there."""
    old_parts, new_parts = _LINE_BREAKS.split(old), _LINE_BREAKS.split(new)
    if len(old_parts) == 1 or len(old_parts) != len(new_parts):
        return [(0, len(old), 0, len(new))]
    differing = (k for k, part in enumerate(old_parts) if part != new_parts[k])
    return _in_characters([(k, k + 1, k, k + 1) for k in differing], old_parts, new_parts)
