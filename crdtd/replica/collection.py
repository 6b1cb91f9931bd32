"""Collection: keeps track of the documents that may hold garbage, and says when to look."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from crdtd.document import garbage
from crdtd.document.garbage import Garbage
from crdtd.errors import StaleBase
from crdtd.lattice.cells import Cells
from crdtd.lattice.facts import Vector, covers
from crdtd.replica import past
from crdtd.replica.replica import Replica
from crdtd.replica.state import State
from crdtd.replica.views import OLDEST_BASE
from crdtd.replica.writing import Burst
from crdtd.store.tree import Tree

CLIENT = "collection"
"""Who the log says made collection's writes. No client's id has this form."""
_COLLECTED = "collected"
_BATCHES_PER_WINDOW = 16
_MAX_BATCHES = 64
_MAX_NAMES = 5000


@dataclass
class Batch:
    """The documents that changed up to a snapshot, which are due once all of that is stable."""

    opened: float
    after: int
    number: int
    vector: Vector
    docs: set[str] | None
    """None if there are too many to remember. They are looked up again once they are due."""


class Collection:
    def __init__(self, replica: Replica, base_window: float) -> None:
        self._replica = replica
        self._batch_seconds = base_window / _BATCHES_PER_WINDOW
        self._batches: deque[Batch] = deque()
        self._noted = replica.log.progress(_COLLECTED)

    def note_changes(self) -> None:
        """Call it between a checkpoint and the trimming of the log. It may run in a thread."""
        replica, snapshot = self._replica, self._replica.snapshot
        if snapshot.number <= self._noted or snapshot.since < snapshot.number:
            return
        docs = self._changed(self._noted, snapshot.number)
        batch = Batch(replica.now(), self._noted, snapshot.number, snapshot.context().vector, docs)
        batches = self._batches
        is_recent = batches and 0 <= batch.opened - batches[-1].opened < self._batch_seconds
        if is_recent or len(batches) == _MAX_BATCHES:
            last = batches.pop()
            batch.opened, batch.after, batch.docs = last.opened, last.after, _names([last, batch])
        if sum(len(each.docs or ()) for each in (*batches, batch)) > _MAX_NAMES:
            batch.docs = None
        batches.append(batch)
        self._noted = snapshot.number

    def _changed(self, after: int, through: int) -> set[str] | None:
        """Return None if the log no longer tells."""
        try:
            return past.documents_changed(self._replica, after, through)
        except StaleBase:
            return None

    def oldest_base(self) -> Vector:
        """Return what every write that this device still accepts has seen."""
        replica = self._replica
        return replica.snapshot_at(replica.log.progress(OLDEST_BASE)).context().vector

    def due(self, stable: Vector) -> list[Batch]:
        return [batch for batch in self._batches if covers(stable, batch.vector)]

    def search(
        self, state: State, batches: list[Batch], stable: Vector
    ) -> Iterator[tuple[str, Garbage]]:
        """Yield each document's garbage. It may run in a thread."""
        replica = self._replica
        snapshot = replica.snapshot_at(batches[-1].number)
        earlier = Tree(replica.pages, snapshot.root)
        if (docs := _names(batches)) is None:
            docs = self._changed(batches[0].after, batches[-1].number)
        for doc in (doc for doc, _ in state.roots()) if docs is None else sorted(docs):
            if found := garbage.find(state.cells(doc), stable, Cells(doc, earlier, {})):
                yield doc, found

    def remove(self, doc: str, found: Garbage) -> None:
        """Queue the delta that retires a small amount of garbage."""
        burst = Burst(self._replica, doc, CLIENT)
        try:
            burst.run(lambda editor: found.remove_in(editor.transaction), changes=0)
        finally:
            burst.finish()

    def done(self, batches: list[Batch]) -> None:
        """Commit their deltas first."""
        number = batches[-1].number
        with self._replica.database.transaction():
            self._replica.log.set_progress(_COLLECTED, number)
        while self._batches and self._batches[0].number <= number:
            self._batches.popleft()


def _names(batches: list[Batch]) -> set[str] | None:
    known = [batch.docs for batch in batches if batch.docs is not None]
    return set().union(*known) if len(known) == len(batches) else None
