"""Decides which items of a list a new value keeps: by their `id` key, then by content."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from math import fsum
from typing import Any

import msgspec

from crdtd.diffing import sequence_edits

_canonical = msgspec.json.Encoder(order="sorted").encode
_LOOKAHEAD = 16
_ID = b"#"  # starts no JSON value
_Frequencies = Callable[[], Counter[bytes]]
"""Counts, when first asked, how many old items have each field."""


@dataclass
class Plan:
    """Indexes are into the old list, but for slices and the second of each pair in `changed`."""

    dropped: list[tuple[int, int]] = field(default_factory=list)
    changed: list[tuple[int, int]] = field(default_factory=list)
    arrivals: list[tuple[int | None, list[int | slice]]] = field(default_factory=list)
    """After which item (None for the start) come which moved items and new values."""


def match(old: list[Any], new: list[Any]) -> Plan:
    old_contents, new_contents = list(map(_canonical, old)), list(map(_canonical, new))
    old_keys, new_keys = _keys((old, old_contents), (new, new_contents))
    frequencies = cache(lambda: Counter(part for item in old for part in _parts(item)))
    hunks = sequence_edits(old_keys, new_keys)
    sources: list[int | None] = []
    leaving: defaultdict[bytes, deque[int]] = defaultdict(deque)
    kept_from = 0
    for start, stop, new_start, new_stop in hunks:
        sources += [*range(kept_from, start), *[None] * (new_stop - new_start)]
        kept_from = stop
        for index in range(start, stop):
            leaving[old_keys[index]].append(index)
    sources += range(kept_from, len(old))
    moved = set()
    for _, _, new_start, new_stop in hunks:
        for index in range(new_start, new_stop):
            if candidates := leaving.get(new_keys[index]):
                sources[index] = candidates.popleft()
                moved.add(sources[index])
    plan = Plan()
    for start, stop, new_start, new_stop in hunks:
        unmatched = [index for index in range(start, stop) if index not in moved]
        fresh = [index for index in range(new_start, new_stop) if sources[index] is None]
        gone = [index for index in unmatched if not old_keys[index].startswith(_ID)]
        came = [index for index in fresh if not new_keys[index].startswith(_ID)]
        edited = _pair_edited(old, gone, new, came, frequencies)
        for index, new_index in edited.items():
            sources[new_index] = index
        _drop(plan, [index for index in unmatched if index not in edited])
        _arrive(plan, start - 1 if start else None, range(new_start, new_stop), sources, moved)
    plan.changed = [
        (source, index)
        for index, source in enumerate(sources)
        if source is not None and old_contents[source] != new_contents[index]
    ]
    return plan


def _keys(*lists: tuple[list[Any], list[bytes]]) -> list[list[bytes]]:
    """Key each item by its id or, if it has none that tells it from the others, by its content."""
    ids = [list(map(_id_of, items)) for items, _ in lists]
    useless = {b""} | {key for keys in ids for key, count in Counter(keys).items() if count > 1}
    return [
        [content if key in useless else key for key, content in zip(keys, contents, strict=True)]
        for keys, (_, contents) in zip(ids, lists, strict=True)
    ]


def _id_of(item: Any) -> bytes:
    return _ID + _canonical(item["id"]) if type(item) is dict and "id" in item else b""


def _pair_edited(
    old: list[Any], gone: list[int], new: list[Any], came: list[int], frequencies: _Frequencies
) -> dict[int, int]:
    """Pair the items in one changed stretch that look like edits of each other, in order."""
    pairs: dict[int, int] = {}
    if len(gone) != len(came) or any(type(old[index]) in (dict, list) for index in gone):
        cursor = 0
        for index in gone:
            ahead = came[cursor : cursor + _LOOKAHEAD]
            scores = [_likeness(old[index], new[other]) for other in ahead]
            if scores and (best := max(scores)) >= 0.5:
                tied = [at for at, score in enumerate(scores) if score == best]
                if len(tied) > 1:
                    tied.sort(key=lambda at: -_rarity(old[index], new[ahead[at]], frequencies()))
                cursor += tied[0] + 1
                pairs[index] = came[cursor - 1]
    in_step = dict(zip(gone, came, strict=True)) if len(gone) == len(came) else {}
    return in_step if pairs.items() <= in_step.items() else pairs


def _likeness(left: Any, right: Any) -> float:
    """Return the share of fields or items that two containers have in common."""
    if type(left) is not type(right) or type(left) not in (dict, list):
        return 0
    ours, theirs = _parts(left), _parts(right)
    return len(ours & theirs) / max(len(ours), len(theirs), 1)


def _rarity(left: Any, right: Any, frequencies: Counter[bytes]) -> float:
    """A shared title says more than a shared `"done": false`, which most items have."""
    return fsum(1 / frequencies[part] for part in _parts(left) & _parts(right))


def _parts(item: Any) -> set[bytes]:
    parts = item.items() if type(item) is dict else item if type(item) is list else ()
    return set(map(_canonical, parts))


def _drop(plan: Plan, indexes: list[int]) -> None:
    for index in indexes:
        if plan.dropped and plan.dropped[-1][1] == index:
            plan.dropped[-1] = plan.dropped[-1][0], index + 1
        else:
            plan.dropped.append((index, index + 1))


def _arrive(
    plan: Plan, after: int | None, hunk: range, sources: list[int | None], moved: set[Any]
) -> None:
    arrivals: list[int | slice] = []
    plan.arrivals.append((after, arrivals))
    for index in hunk:
        if (source := sources[index]) is None:
            last = arrivals.pop() if arrivals and isinstance(arrivals[-1], slice) else None
            arrivals.append(slice(last.start if isinstance(last, slice) else index, index + 1))
        elif source in moved:
            arrivals.append(source)
        else:
            arrivals = []
            plan.arrivals.append((source, arrivals))
