"""Decides which items of a list a new value keeps: by their `id` key, then by content."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import msgspec

from crdtd.diffing import sequence_edits

_canonical = msgspec.json.Encoder(order="sorted").encode
_LOOKAHEAD = 16


@dataclass
class Plan:
    """Indexes are into the old list, but for slices and the second of each pair in `changed`."""

    dropped: list[tuple[int, int]] = field(default_factory=list)
    changed: list[tuple[int, int]] = field(default_factory=list)
    arrivals: list[tuple[int | None, list[int | slice]]] = field(default_factory=list)
    """After which item (None for the start) come which moved items and new values."""


def _has_id(item: Any) -> bool:
    return type(item) is dict and "id" in item


def match(old: list[Any], new: list[Any]) -> Plan:
    old_contents, new_contents = list(map(_canonical, old)), list(map(_canonical, new))
    old_keys, new_keys = _keys(old, old_contents), _keys(new, new_contents)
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
        edited = _pair_edited(old, unmatched, new, fresh)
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


def _keys(items: list[Any], contents: list[bytes]) -> list[bytes]:
    return [
        b"#" + _canonical(item["id"]) if _has_id(item) else content
        for item, content in zip(items, contents, strict=True)
    ]


def _pair_edited(
    old: list[Any], gone: list[int], new: list[Any], came: list[int]
) -> dict[int, int]:
    """Pair the items in one changed stretch that look like edits of each other, in order."""
    gone = [index for index in gone if not _has_id(old[index])]
    came = [index for index in came if not _has_id(new[index])]
    pairs: dict[int, int] = {}
    if len(gone) != len(came) or any(type(old[index]) in (dict, list) for index in gone):
        cursor = 0
        for index in gone:
            ahead = came[cursor : cursor + _LOOKAHEAD]
            scores = [_likeness(old[index], new[other]) for other in ahead]
            if scores and (best := max(scores)) >= 0.5:
                cursor += scores.index(best) + 1
                pairs[index] = came[cursor - 1]
    in_step = dict(zip(gone, came, strict=True)) if len(gone) == len(came) else {}
    return in_step if pairs.items() <= in_step.items() else pairs


def _likeness(left: Any, right: Any) -> float:
    """Return the share of fields or items that two containers have in common."""
    if type(left) is not type(right) or type(left) not in (dict, list):
        return 0
    ours, theirs = (
        set(map(_canonical, v.items() if type(v) is dict else v)) for v in (left, right)
    )
    return len(ours & theirs) / max(len(ours), len(theirs), 1)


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
