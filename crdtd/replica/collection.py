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


@dataclass
class Batch:
    """The documents that changed up to a snapshot, which are due once all of that is stable."""

    opened: float
    number: int
    vector: Vector
    docs: set[str]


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
        context = snapshot.context()
        try:
            docs = past.documents_changed(replica, self._noted, snapshot.number)
        except StaleBase:
            whole = State(snapshot.number, context, Tree(replica.pages, snapshot.root), {})
            docs = {doc for doc, _ in whole.roots()}
        batch = Batch(replica.now(), snapshot.number, context.vector, docs)
        if self._batches and 0 <= batch.opened - self._batches[-1].opened < self._batch_seconds:
            last = self._batches.pop()
            last.docs |= docs
            batch.opened, batch.docs = last.opened, last.docs
        self._batches.append(batch)
        self._noted = snapshot.number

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
        for doc in sorted({doc for batch in batches for doc in batch.docs}):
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
