"""A document's history: who changed what and when. Safe to use from a thread."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from crdtd.document import patches, paths, reading
from crdtd.document.document import Before, Document
from crdtd.errors import NotFound, StaleBase
from crdtd.lattice import encoding, objects, slots
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import Cell, Vector
from crdtd.replica import past
from crdtd.replica.replica import Replica
from crdtd.replica.state import differences
from crdtd.store.log import Entry, Snapshot

_TYPING_PAUSE = 5.0
_ENTRIES_AT_ONCE = 1000
_PATHS_SHOWN = 8


@dataclass
class Change:
    """The way from the state `previous` to the state `number`."""

    previous: int
    number: int
    time: float
    devices: set[str]
    transactions: int = 0
    """0 if that is not known."""
    paths: list[str] = field(default_factory=list)
    path_count: int = 0
    created: bool = False
    deleted: bool = False


@dataclass
class _Run:
    """One log entry, or those of a burst of typing."""

    change: Change
    deltas: list[Delta]
    typist: tuple[object, ...] | None


def changes(replica: Replica, doc: str, through: int) -> Iterator[Change]:
    """Yield a document's changes up to a committed number, newest first."""
    logged = past.first_logged(replica)
    while through > logged:
        if not (numbers := replica.log.latest_numbers(doc, logged, through, _ENTRIES_AT_ONCE)):
            break
        entries = replica.log.entries(numbers[-1] - 1, through, doc)
        yield from reversed(list(_logged_changes(replica, doc, _runs(replica, entries))))
        through = numbers[-1] - 1
    kept = [s for s in _thinned(replica) if s.number <= through]
    for old, new in reversed(list(pairwise(kept))):
        if change := _compared(replica, doc, Change(old.number, new.number, new.time, set())):
            yield change
    if kept and reading.exists(Document(past.cells_at(replica, doc, kept[0].number))):
        yield Change(kept[0].number, kept[0].number, kept[0].time, set())


def _thinned(replica: Replica) -> list[Snapshot]:
    """Return the states that are known from before the log begins, and the one where it does."""
    logged = past.first_logged(replica)
    older = (s for s in replica.log.snapshots() if s.number <= logged)
    return [s for s in older if s.number in (s.since, logged)]


def _runs(replica: Replica, entries: Iterable[Entry]) -> list[_Run]:
    runs: list[_Run] = []
    for entry in entries:
        change = Change(entry.number - 1, entry.number, entry.time, set())
        if not entry.delta:
            change.devices.update(encoding.decode_unchecked(entry.requests))
            runs.append(_Run(change, [], None))
            continue
        delta = Delta.load(entry.delta)
        change.devices.add(replica.context.heads[entry.replica].device)
        change.transactions = delta.header.changes
        typist = _typist(entry, delta)
        last = runs[-1] if runs else None
        if last and typist and typist == last.typist and _goes_on(last, delta):
            last.change.number, last.change.time = entry.number, entry.time
            last.change.transactions += change.transactions
            last.deltas.append(delta)
        else:
            runs.append(_Run(change, [delta], typist))
    return runs


def _typist(entry: Entry, delta: Delta) -> tuple[object, ...] | None:
    """Return who edited which text, if that is all that a delta does."""
    edited = {name[1:-1] for name, _, _ in delta.sections if name != slots.MARKS}
    is_typing = delta.header.changes and len(edited) == 1 and min(edited)[:1] == objects.TEXT
    return (entry.replica, entry.client, *edited) if is_typing else None


def _goes_on(run: _Run, delta: Delta) -> bool:
    # By the author's clock, since a whole afternoon's typing may arrive in one moment.
    return delta.header.time - run.deltas[-1].header.time <= _TYPING_PAUSE


def _logged_changes(replica: Replica, doc: str, runs: list[_Run]) -> Iterator[Change]:
    document = None
    for run in runs:
        if not run.deltas:
            document = None
            if change := _compared(replica, doc, run.change):
                yield change
            continue
        document = document or Document(past.cells_at(replica, doc, run.change.previous))
        existed = reading.exists(document)
        document.before = before = Before()
        for delta in run.deltas:
            document.apply(delta)
        if run.change.transactions and any(delta.sections for delta in run.deltas):
            yield _described(run.change, document, before, existed)


def _compared(replica: Replica, doc: str, change: Change) -> Change | None:
    """Describe a change that has no deltas by its two states. None if they read alike."""
    old, new = (past.cells_at(replica, doc, n) for n in (change.previous, change.number))
    if not (changed := list(differences(old, new))):
        return None
    document = Document(old.copy())
    existed = reading.exists(document)
    document.before = before = Before()
    authors: set[int] = set()
    for name, key, cell in changed:
        if name in (slots.MARKS, slots.ROOT_SECTION):
            authors.update(fact[1] for fact in cell if fact not in old.get(name, key))
        document.write(name, key, cell)
    change.devices = {replica.context.heads[a].device for a in authors} or change.devices
    return change if _described(change, document, before, existed).path_count else None


def _described(change: Change, document: Document, before: Before, existed: bool) -> Change:
    touched = dict.fromkeys(step.path for step in patches.steps(document, before))
    document.before = None
    exists = reading.exists(document)
    change.paths = [paths.render(path) for path in list(touched)[:_PATHS_SHOWN]]
    change.path_count = len(touched)
    change.created, change.deleted = exists and not existed, existed and not exists
    return change


def number_at(replica: Replica, time: float) -> int:
    """Return the latest state that this device had at a time, of those that it still knows."""
    logged = past.first_logged(replica)
    if number := replica.log.last_number_before(time, logged):
        return number
    if earlier := [s.number for s in _thinned(replica) if s.time <= time]:
        return earlier[-1]
    if not logged:
        return 0
    raise NotFound("This device's history does not reach back that far. Choose a later time.")


class Graveyard:
    """Finds the last state in which a deleted document existed."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._snapshots = replica.log.snapshots()
        self._vectors: dict[int, Vector] = {}

    def last_seen(self, doc: str, root: Cell) -> int | None:
        """`root` is what the deletion left. Returns None if history no longer holds it."""
        for number in sorted({n for fact in root for n in self._before(*fact[:2])}, reverse=True):
            with suppress(StaleBase):
                if reading.exists(Document(past.cells_at(self._replica, doc, number))):
                    return number
        return None

    def _before(self, counter: int, author: int) -> Iterator[int]:
        """Yield the states that may have come just before a dot."""
        entry = self._replica.log.entry_after(author, counter - 1)
        if entry and entry.previous < counter:
            yield entry.number - 1
        snapshots = self._snapshots
        index = bisect_left(snapshots, counter, key=lambda s: self._vector(s).get(author, 0))
        if index < len(snapshots):
            yield snapshots[index].number - 1
        if index:
            yield snapshots[index - 1].number

    def _vector(self, snapshot: Snapshot) -> Vector:
        if snapshot.number not in self._vectors:
            self._vectors[snapshot.number] = snapshot.context().vector
        return self._vectors[snapshot.number]
