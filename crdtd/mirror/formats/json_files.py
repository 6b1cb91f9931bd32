"""A .json file is mirrored as the value that it spells."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import msgspec

from crdtd.diffing import Edit, sequence_edits
from crdtd.mirror.errors import Paused
from crdtd.mirror.formats import encoding
from crdtd.mirror.formats.json_layout import canonical, item_edits, rewrite
from crdtd.mirror.formats.merging import regions

LEAF_WEIGHT = 16  # one value counts as a few words of text
_ABSENT = msgspec.Raw(b"absent")  # its encoding equals no value's


class JsonFormat:
    type: str | None = None
    blank: Any = None

    def parse(self, data: bytes) -> Any:
        text = encoding.decode(data)
        try:
            # The first names lines and sees repeated keys. The second is as strict as the daemon.
            json.loads(text, object_pairs_hook=_refuse_repeated_keys)
            return msgspec.json.decode(text)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise Paused(f"is not valid JSON ({error}). Correct it and save.") from None

    def render(self, value: Any, like: bytes) -> bytes:
        return encoding.encode(rewrite(encoding.decode(like), value), like)

    def edits(self, old: Any, new: Any) -> list[Edit]:
        return sequence_edits(list(_leaves(old, ())), list(_leaves(new, ())))

    def weigh(self, value: Any, start: int, stop: int) -> float:
        return LEAF_WEIGHT * (stop - start)

    def merge(self, base: Any, ours: Any, theirs: Any) -> tuple[Any, bool]:
        overruled: list[Any] = []
        return _merge(base, ours, theirs, overruled), bool(overruled)


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[Hashable]:
    """Yield each scalar with its keys. List indexes are left out, as insertions shift them."""
    if isinstance(value, dict) and value:
        for key in sorted(value):
            yield from _leaves(value[key], (*keys, key))
    elif isinstance(value, list) and value:
        for item in value:
            if isinstance(item, dict | list):
                yield keys, type(item)  # or regrouping the same scalars would count as no change
            yield from _leaves(item, keys)
    else:
        yield keys, repr(value)


def _merge(base: Any, ours: Any, theirs: Any, overruled: list[Any]) -> Any:
    if canonical(ours) == canonical(base):
        return theirs
    if canonical(theirs) in (canonical(base), canonical(ours)):
        return ours
    if ours is _ABSENT or theirs is _ABSENT:  # a write wins over a removal
        return theirs if ours is _ABSENT else ours
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return _merge_objects(base if isinstance(base, dict) else {}, ours, theirs, overruled)
    if isinstance(ours, list) and isinstance(theirs, list):
        return _merge_lists(base if isinstance(base, list) else [], ours, theirs, overruled)
    overruled.append(theirs)
    return ours


def _merge_objects(
    base: dict[str, Any], ours: dict[str, Any], theirs: dict[str, Any], overruled: list[Any]
) -> dict[str, Any]:
    merged = {}
    for key in ours | theirs:
        old, our_value, their_value = (side.get(key, _ABSENT) for side in (base, ours, theirs))
        merged[key] = _merge(old, our_value, their_value, overruled)
    return {key: value for key, value in merged.items() if value is not _ABSENT}


def _merge_lists(
    base: list[Any], ours: list[Any], theirs: list[Any], overruled: list[Any]
) -> list[Any]:
    merged: list[Any] = []
    edits = item_edits(base, ours), item_edits(base, theirs)
    for removed, our_items, their_items in regions(base, ours, theirs, *edits):
        if len(removed) == len(our_items) == len(their_items) == 1:
            merged.append(_merge(removed[0], our_items[0], their_items[0], overruled))
        else:
            known = set(map(canonical, our_items)) if their_items else set()
            merged += [*our_items, *(item for item in their_items if canonical(item) not in known)]
    return merged
