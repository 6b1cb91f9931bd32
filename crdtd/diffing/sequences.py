"""Diff two sequences.

Short ones get a longest common subsequence. That is quadratic, so long ones are first cut at
landmarks that occur once on each side, and what has no landmarks is aligned a window at a time.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice

Edit = tuple[int, int, int, int]
Items = Sequence[Hashable]

EXACT_LIMIT = 4096
WINDOW = 512
# Single items make the best landmarks. Among few distinct items, only runs of them are unique.
LANDMARK_WIDTHS = (1, 32)


def sequence_edits(old: Items, new: Items) -> list[Edit]:
    """Return edits that turn `old` into `new`. Items are compared with `==`.

    They remove and insert the fewest items possible when the changed region spans at most
    `EXACT_LIMIT` items or no item repeats, and close to that otherwise.
    """
    if type(old) is not type(new):  # a tuple's slice never equals a list's
        old, new = list(old), list(new)
    return _slid_together(joined(_align(old, new, LANDMARK_WIDTHS)), old, new)


def joined(edits: Iterable[Edit]) -> list[Edit]:
    """Drop empty edits and join those that touch."""
    result: list[Edit] = []
    for old_start, old_end, new_start, new_end in edits:
        if result and result[-1][1] == old_start:
            result[-1] = (result[-1][0], old_end, result[-1][2], new_end)
        elif old_start < old_end or new_start < new_end:
            result.append((old_start, old_end, new_start, new_end))
    return result


def shifted(edits: Iterable[Edit], old_by: int, new_by: int) -> list[Edit]:
    """Turn edits between two slices into edits between the wholes."""
    return [(a + old_by, b + old_by, c + new_by, d + new_by) for a, b, c, d in edits]


def common_ends(old: Items, new: Items) -> tuple[int, int]:
    """Return the lengths of the common prefix, and of the common suffix of the rest."""
    head = _common_run(old, 0, new, 0)
    return head, _common_run(old[head:][::-1], 0, new[head:][::-1], 0)


def _common_run(old: Items, i: int, new: Items, j: int) -> int:
    """Count the equal items from `old[i]` and `new[j]` on, comparing slices for speed."""
    limit = min(len(old) - i, len(new) - j)
    length, step = 0, 1
    while step := min(step, limit - length):
        if old[i + length : i + length + step] == new[j + length : j + length + step]:
            length += step
            step = min(2 * step, 4096)
        else:
            limit = length + step - 1
            step //= 2
    return length


def _align(old: Items, new: Items, widths: tuple[int, ...]) -> list[Edit]:
    head, tail = common_ends(old, new)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if set(old).isdisjoint(new):
        edits = [(0, len(old), 0, len(new))]
    elif max(len(old), len(new)) <= EXACT_LIMIT:
        edits = list(_exact(old, new))
    elif widths:
        edits = _long(old, new, widths)
    else:
        edits = list(_by_windows(old, new))
    return shifted(edits, head, head)


def _exact(old: Items, new: Items) -> Iterator[Edit]:
    """Yield what lies outside a longest common subsequence.

    Each row of the usual table is one integer (Allison and Dix's bit-vector method), built from
    the ends backwards. A set bit says that skipping that old item loses no match.
    """
    places: dict[Hashable, int] = {}
    for bit, item in enumerate(reversed(old)):
        places[item] = places.get(item, 0) | 1 << bit
    row = full = (1 << len(old)) - 1
    rows = []
    for item in reversed(new):
        if matches := row & places.get(item, 0):
            row = ((row + matches) | (row - matches)) & full
        rows.append(row)
    rows.reverse()

    i = j = old_start = new_start = 0
    old_length, new_length = len(old), len(new)
    while i < old_length and j < new_length:
        if old[i] == new[j]:
            if i > old_start or j > new_start:
                yield old_start, i, new_start, j
            old_start = i = i + 1
            new_start = j = j + 1
        elif rows[j] >> (old_length - 1 - i) & 1:
            i += 1
        else:
            j += 1
    yield old_start, old_length, new_start, new_length


def _long(old: Items, new: Items, widths: tuple[int, ...]) -> list[Edit]:
    landmarks = _landmarks(_runs(old, widths[0]), _runs(new, widths[0]))
    if not landmarks:
        return _align(old, new, widths[1:])
    edits: list[Edit] = []
    i = j = 0
    for old_at, new_at in [*landmarks, (len(old), len(new))]:
        if old_at > i or new_at > j:
            before, after = old[i:old_at], new[j:new_at]
            if before != after:
                edits += shifted(_align(before, after, widths[1:]), i, j)
        i, j = old_at + 1, new_at + 1
    # A landmark that moved drags the alignment past all the repeated items on its way. That is
    # only plausible where landmarks are fewer than the items given up.
    if count_removed(edits) > len(landmarks) and len(set(old)) < len(old):
        return min(edits, list(_by_windows(old, new)), key=count_removed)
    return edits


def count_removed(edits: list[Edit]) -> int:
    return sum(old_end - old_start for old_start, old_end, _, _ in edits)


def _runs(items: Items, width: int) -> Items:
    """Return a key for the run of `width` items at each index."""
    if width == 1:
        return items
    hashes = list(map(hash, items))
    runs = zip(*(islice(hashes, start, None) for start in range(width)), strict=False)
    # With the item itself in the key, a hash collision cannot match unequal items.
    return list(zip(items, map(hash, runs), strict=False))


def _landmarks(old: Items, new: Items) -> list[tuple[int, int]]:
    """Return the longest ascending chain of index pairs of keys that each side holds once."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {key: j for j, key in enumerate(new) if new_counts[key] == 1}
    pairs = [
        (i, places[key]) for i, key in enumerate(old) if key in places and old_counts[key] == 1
    ]
    chain_ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(chain_ends, j)
        chain_ends[length : length + 1] = [j]
        lengths.append(length)
    chain = []
    wanted = len(chain_ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            chain.append(pair)
            wanted -= 1
    return chain[::-1]


def _by_windows(old: Items, new: Items) -> Iterator[Edit]:
    """Align a window of each side, trust the first half of the result, and go on from there."""
    i = j = 0
    while True:
        same = _common_run(old, i, new, j)
        i, j = i + same, j + same
        if i == len(old) or j == len(new):
            yield i, len(old), j, len(new)
            return
        edits = _exact(old[i : i + WINDOW], new[j : j + WINDOW])
        trusted = [edit for edit in edits if max(edit[0], edit[2]) < WINDOW // 2]
        yield from shifted(trusted, i, j)
        i, j = i + trusted[-1][1], j + trusted[-1][3]


def _slid_together(edits: list[Edit], old: Items, new: Items) -> list[Edit]:
    """Join an insertion or removal to the edit before, where repeated items let it slide there."""
    result: list[Edit] = []
    for edit in edits:
        old_start, old_end, new_start, new_end = edit
        if result and (old_start == old_end or new_start == new_end):
            first_old, last_old, first_new, _ = result[-1]
            gap = old_start - last_old
            if gap <= WINDOW and old[old_end - gap : old_end] == new[new_end - gap : new_end]:
                result[-1] = (first_old, old_end - gap, first_new, new_end - gap)
                continue
        result.append(edit)
    return result
