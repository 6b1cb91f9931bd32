"""What to tell one watcher about a change."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Protocol

import msgspec

from crdtd.document import conflicts, patches, reading
from crdtd.document.document import Document
from crdtd.document.patches import Step
from crdtd.lattice.cells import Cells
from crdtd.replica.state import differences
from crdtd.space.writer import Client

_MAX_REPLAYED_CELLS = 5000
NO_OPS = msgspec.Raw(b"[]")


class Sink(Protocol):
    client: Client
    token: str
    """Tells this connection's presence from any other's."""

    @property
    def backlogged(self) -> bool: ...

    def notify(self, method: str, params: object) -> None: ...

    def notify_latest(self, method: str, params: object, subject: Hashable) -> None:
        """Send a notification that makes any unsent one on its subject needless."""

    def flush(self) -> None: ...

    async def drained(self) -> None: ...

    def hang_up(self) -> None: ...


@dataclass(eq=False)
class Watcher:
    id: int
    sink: Sink
    label: Callable[[str], str]
    """Gives a document's name as the client writes it."""
    path: tuple[str, ...]
    unit: int | None
    """Of splices, or None to replace texts."""
    doc: str | None = None
    prefix: str = ""
    exists: bool = False
    """Whether the value was there at the last notification. Kept for one document only."""
    behind: dict[str, int | None] = field(default_factory=dict)
    """For the documents that it has missed changes of, the last state it knows, if any."""
    unscanned_since: int | None = None
    """While set, any document may have changed since this state."""
    catching_up: bool = False


class Changed(msgspec.Struct, omit_defaults=True):
    watch: int
    doc: str
    ops: msgspec.Raw
    version: str
    device: str | None
    seq: int
    conflicts: int
    created: bool = False
    deleted: bool = False
    more: bool = False
    """A prefix watcher is being caught up, so `version` is no place to resume from."""


@dataclass
class Patch:
    """A change as seen at one path."""

    ops: msgspec.Raw
    value_exists: bool | None = None
    """Set if the whole value is sent anew."""
    doc_existed: bool = True
    doc_exists: bool = True
    conflicts: int = 0
    recounted: bool = False
    """Whether the count of conflicts is known to have changed."""

    def for_watcher(self, watcher: Watcher) -> tuple[msgspec.Raw | None, bool, bool]:
        """Return the ops, if there is anything to say, and whether they create or delete."""
        if watcher.doc is None:
            was, now = self.doc_existed, self.doc_exists
        else:
            was = watcher.exists
            now = watcher.exists = was if self.value_exists is None else self.value_exists
        silent = self.ops is NO_OPS or not (was or now)
        return None if silent else self.ops, now and not was, was and not now


def whole(document: Document, path: tuple[str, ...], existed: bool | None) -> Patch:
    value, exists = reading.get_or_missing(document, path), reading.exists(document)
    found = value is not reading.MISSING
    ops = reading.encoded([{"op": "replace", "path": "", "value": value if found else None}])
    existed = not exists if existed is None else existed
    return Patch(ops, found, existed, exists, conflicts.count(document))


def patch(document: Document, steps: list[Step], path: tuple[str, ...], unit: int | None) -> Patch:
    if any(patches.replaces(step, path) for step in steps):
        return whole(document, path, existed=not (steps[0].op == "add" and not steps[0].path))
    ops = patches.render(document, steps, path, unit)
    return Patch(reading.encoded(ops) if ops else NO_OPS, conflicts=conflicts.count(document))


def missed(old: Cells | None, new: Cells, watcher: Watcher) -> Patch:
    """Merge all that happened between two states, at worst into one `replace`."""
    if old is None:
        return whole(Document(new), watcher.path, existed=None)
    document = Document(old.copy())
    if not reading.exists(document):
        created = whole(Document(new), watcher.path, existed=False)
        return replace(created, recounted=created.conflicts > 0)
    before = patches.record(document)
    for replayed, (section, key, cell) in enumerate(differences(old, new)):
        if replayed > _MAX_REPLAYED_CELLS:
            merged = whole(Document(new), watcher.path, existed=True)
            break
        document.write(section, key, cell)
    else:
        merged = patch(document, patches.steps(document, before), watcher.path, watcher.unit)
    merged.recounted = merged.conflicts != before.conflicts
    return merged
