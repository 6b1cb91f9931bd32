"""In a space without history, takes deleted text out of the mirror's state in time.

An older content is cut down to what the file still holds. That is no base to merge against, but
it still shows which text arrived, and so that a save lacks it.
"""

import math
import time
from typing import Any

from crdtd.diffing import Edit, text_edits
from crdtd.mirror.formats.json_layout import canonical, item_edits
from crdtd.mirror.state import Content, State


def seconds_until_due(state: State) -> float:
    window, changed = state.setting("window"), state.setting("changed")
    return math.inf if window is None or changed is None else changed + window - time.time()


def forget_deleted(state: State) -> None:
    with state.transaction():
        for name in state.names():
            record = state.record(name)
            assert record
            # Until a write is settled, the file may hold either of the last two.
            held = record.snapshots[-2:] if record.writing else record.snapshots[-1:]
            if older := [s for s in record.contents() if not any(s is other for other in held)]:
                present = state.value(name, held[-1])
                for snapshot in older:
                    rest = Content(_common(state.value(name, snapshot), present))
                    state.add_content(name, rest)
                    snapshot.partial |= rest.key != snapshot.key
                    snapshot.key = rest.key
                state.save(name, record)
    state.clear_log()
    with state.transaction():
        state.set("changed", None)


def _common(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _common(value, new[key]) for key, value in old.items() if key in new}
    if isinstance(old, list) and isinstance(new, list):
        return [item for part in _unedited(old, item_edits(old, new)) for item in part]
    if isinstance(old, str) and isinstance(new, str):
        return "".join(_unedited(old, text_edits(old, new)))
    if canonical(old) == canonical(new):
        return old
    return type(new)() if isinstance(new, dict | list | str) else None


def _unedited(old: Any, edits: list[Edit]) -> list[Any]:
    starts, stops = [0, *(edit[1] for edit in edits)], [*(edit[0] for edit in edits), len(old)]
    return [old[start:stop] for start, stop in zip(starts, stops, strict=True)]
