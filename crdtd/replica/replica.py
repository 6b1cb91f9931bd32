"""The present state of a space: a tree, the changes since it, and the log that makes them last."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from crdtd.document import patches
from crdtd.document.document import Before, Document
from crdtd.errors import StorageError
from crdtd.lattice import encoding
from crdtd.lattice.cells import Cells, Overlay
from crdtd.lattice.context import Context, Head
from crdtd.lattice.delta import Delta, next_head
from crdtd.replica.author import Author
from crdtd.replica.state import State
from crdtd.replica.versions import Versions
from crdtd.store.database import Database
from crdtd.store.landmarks import Landmark, Landmarks
from crdtd.store.log import ANY_DOCUMENT, NO_BASIS, Entry, Log, Snapshot
from crdtd.store.pages import Pages
from crdtd.store.tree import EMPTY, Tree

_OPEN_DOCUMENTS = 128
_OPEN_WEIGHT = 1_500_000
_RECENT_ENTRIES = 256
_LARGE_COMMIT_BYTES = 1 << 14


class Observer:
    """Hears of changes as they happen. This one ignores them."""

    def watches(self, doc: str) -> bool:
        return False

    def changed(self, document: Document, before: Before, since: int, entry: Entry) -> None:
        """A watched document went from the state `since` to the one after `entry`."""

    def jumped(self, entry: Entry) -> None:
        """The state changed in ways that only a comparison can tell."""

    def committed(self) -> None: ...

    def reverted(self, docs: set[str], error: StorageError) -> None:
        """A commit failed, and these documents are back to what is on disk."""


@dataclass
class Commit:
    """The writes that will reach the disk together."""

    error: StorageError | None = None


class Replica:
    def __init__(
        self, database: Database, device: str, now: Callable[[], float], random: Callable[[], int]
    ) -> None:
        """`now` is the wall clock in seconds, and `random` gives 63 unpredictable bits."""
        self.database = database
        self.device = device
        self.now = now
        self.random = random
        self.log = Log(database)
        self.pages = Pages(database)
        self.landmarks = Landmarks(database)
        self.observer = Observer()
        self.own_replicas: set[int] = set()
        self._load()

    def _load(self) -> None:
        self.author, self.bulk_author = Author(), Author()
        self.versions = Versions(self.database)
        self.next_commit = Commit()
        self.pending: list[Entry] = []
        self.pending_landmarks: list[Landmark] = []
        self._pending_seqs: dict[str, int] = {}
        self._recent: deque[Entry] = deque(maxlen=_RECENT_ENTRIES)
        snapshot = self.snapshot_at(1 << 62)
        self.number = self.durable = max(snapshot.number, self.log.last_number())
        self.context = snapshot.context()
        self._restore(snapshot, self.context)

    def _restore(self, snapshot: Snapshot, context: Context) -> None:
        """Start from a snapshot, and add the log's entries that it lacks to it and `context`."""
        self.snapshot = snapshot
        self.tree = Tree(self.pages, snapshot.root)
        self.overlays: dict[str, Overlay] = {}
        self._open: OrderedDict[str, Document] = OrderedDict()
        self.unfolded_bytes = 0
        expected = snapshot.since
        for entry in self.log.entries(snapshot.since, self.number):
            if entry.number != (expected := expected + 1):
                raise self.database.damaged(f"record {expected} of the log is missing")
            if entry.last > context.vector.get(entry.replica, 0):
                delta = Delta.load(entry.delta)
                self._cells_to_change(entry.doc).apply(delta)
                context.advance(next_head(context, delta.header, delta.encoded))
                self.unfolded_bytes += len(entry.delta)
        if expected != self.number:
            raise self.database.damaged(f"record {expected + 1} of the log is missing")

    def snapshot_at(self, number: int) -> Snapshot:
        """Return the latest snapshot up to a number. Before the first, the state was empty."""
        return self.log.snapshot_at(number) or Snapshot.of(0, 0, 0, EMPTY, Context())

    def renew_identity(self) -> None:
        """Write under new replica ids from now on, in case this process was copied."""
        self.author, self.bulk_author = Author(), Author()

    def identify(self, author: Author) -> int:
        """Return an author's replica id. It is drawn at the first write, so no copy shares it."""
        if not author.replica:
            author.replica, author.secret = self.random() or 1, self.random()
            self.own_replicas.add(author.replica)
        return author.replica

    def forked_replica(self, heads: Iterable[Head]) -> int:
        """Return a replica whose history here does not pass through its head, or 0."""
        for head in heads:
            ours = self.context.vector.get(head.replica, 0)
            if self.context.forked_from(head) or self.is_outrun_by(head):
                return head.replica
            entry = head.counter < ours and self.log.entry_after(head.replica, head.counter)
            if entry and Delta.load(entry.delta).contradicts(Context([head])):
                return head.replica
        return 0

    def is_outrun_by(self, head: Head) -> bool:
        """Only a copy of this process can have written more under its id than it has itself."""
        replica = head.replica
        return replica in self.own_replicas and head.counter > self.context.vector.get(replica, 0)

    def _cells_to_change(self, doc: str) -> Cells:
        return Cells(doc, self.tree, self.overlays.setdefault(doc, {}))

    def document(self, doc: str) -> Document:
        """Return the live document. Use it at once: it may be closed at the next call."""
        if (document := self._open.get(doc)) is not None:
            self._open.move_to_end(doc)
            return document
        self._close_documents()
        document = self._open[doc] = Document(self._cells_to_change(doc))
        return document

    def is_open(self, doc: str) -> bool:
        return doc in self._open

    def keep_open(self, document: Document) -> None:
        """Take as the live document one that was built on a copy of its present state."""
        self._close_documents()
        cells = document.cells
        cells.overlay = self.overlays.setdefault(cells.doc, {})
        cells.rebase(self.tree)
        self._open[cells.doc] = document

    def _close_documents(self) -> None:
        """Keep the most recently used documents, up to a count and a weight."""
        if len(self._open) % 8 != 7:
            return
        weight = sum(map(Document.weight, self._open.values()))
        while len(self._open) > (1 if weight > _OPEN_WEIGHT else _OPEN_DOCUMENTS):
            doc, document = self._open.popitem(last=False)
            weight -= document.weight()
            if not self.overlays.get(doc):
                self.overlays.pop(doc, None)

    def state(self, docs: Iterable[str] | None = None) -> State:
        """Return a copy of the present state, or of some documents' only. Commit first."""
        overlays = {
            doc: {section: dict(cells) for section, cells in overlay.items()}
            for doc in (self.overlays if docs is None else docs)
            if (overlay := self.overlays.get(doc))
        }
        return State(self.number, self.context.copy(), self.tree, overlays)

    def live_state(self) -> State:
        """Return the present state without copying it, for use at once."""
        return State(self.number, self.context, self.tree, self.overlays)

    def seq(self, client: str) -> int:
        """Return the last `seq` that a named client used in this space."""
        saved = "SELECT seq FROM clients WHERE name = ?"
        return self._pending_seqs.get(client) or self.database.one(saved, client) or 0

    def set_seq(self, client: str, seq: int) -> None:
        self._pending_seqs[client] = seq

    def _next_number(self) -> int:
        self.number += 1
        if not self.versions.begun:
            self.versions.begin(self.number, self.random())
        return self.number

    def record(
        self, delta: Delta, client: str = "", basis: int = NO_BASIS, requests: bytes = b""
    ) -> Entry:
        """Queue a delta for the log. Its edits must be in the state already."""
        header = delta.header
        self.context.advance(next_head(self.context, header, delta.encoded))
        place = header.doc, header.replica, header.previous, header.last
        entry = Entry(
            self._next_number(), self.now(), *place, client, basis, delta.encoded, requests
        )
        self.pending.append(entry)
        if header.landmark:
            self.pending_landmarks.append(Landmark.of(delta))
        self.unfolded_bytes += len(delta.encoded)
        return entry

    def apply(self, deltas: Iterable[Delta], client: str = "", basis: int = NO_BASIS) -> None:
        """Add deltas. Each is in the state and the context before the next is taken."""
        for (doc, _), group in groupby(deltas, lambda d: (d.header.doc, d.header.replica)):
            since = self.number
            if not self.observer.watches(doc):
                target = self._open.get(doc) or self._cells_to_change(doc)
                for delta in group:
                    target.apply(delta)
                    self.record(delta, client, basis)
                continue
            document = self.document(doc)
            before = patches.record(document)
            for delta in group:
                document.apply(delta)
                entry = self.record(delta, client, basis)
            document.settle()
            document.before = None
            self.observer.changed(document, before, since, entry)

    def commit(self) -> None:
        """Put what is pending on disk. If that fails, forget it and raise `StorageError`."""
        if self.pending or self._pending_seqs:
            self._commit()
            self._announce_commit()

    def _announce_commit(self) -> None:
        self.observer.committed()
        self.database.witness.note(self.durable)  # before any writer is answered

    def _commit(self, also: Callable[[], None] = lambda: None) -> None:
        is_large = sum(len(entry.delta) for entry in self.pending) > _LARGE_COMMIT_BYTES
        try:
            if is_large:
                self.database.expect_bulk()
            with self.database.transaction():
                self.versions.save()
                self.log.append(self.pending)
                self.landmarks.add(self.pending_landmarks)
                seqs = list(self._pending_seqs.items())
                self.database.many("INSERT OR REPLACE INTO clients VALUES (?, ?)", seqs)
                also()
        except StorageError as error:
            self.abandon(error)
            raise
        if is_large:
            self._recent.clear()  # keeps at most one large commit in memory
        self._recent += self.pending
        self.pending, self._pending_seqs, self.next_commit = [], {}, Commit()
        self.pending_landmarks, self.durable = [], self.number

    def abandon(self, error: StorageError) -> None:
        """Go back to what is on disk."""
        docs = {entry.doc for entry in self.pending}
        self.next_commit.error = error
        try:
            self._load()
        except StorageError:
            self.database.damaged("it cannot be read back")  # so its owner closes it
        self.observer.reverted(docs, error)

    def entries_after(self, number: int) -> Iterator[Entry]:
        """Yield the committed entries after a number."""
        if (missing := self.durable - number) <= len(self._recent):
            return reversed(list(islice(reversed(self._recent), max(missing, 0))))
        return self.log.entries(number, self.durable)

    def checkpoint(self, state: State, folded: Tree) -> None:
        """Move onto the saved tree of an earlier `state()`. No jump may have come in between."""
        snapshot = Snapshot.of(state.number, state.number, self.now(), folded.root, state.context)
        with self.database.transaction():
            self.log.add_snapshot(snapshot)
        self.snapshot, self.tree, self.unfolded_bytes = snapshot, folded, 0
        for doc, overlay in state.overlays.items():
            _forget_folded(self.overlays.get(doc, {}), overlay)
        self.overlays = {d: o for d, o in self.overlays.items() if o or d in self._open}
        for document in self._open.values():
            document.cells.rebase(folded)

    def jump(
        self,
        since: int,
        tree: Tree,
        context: Context,
        doc: str = ANY_DOCUMENT,
        client: str = "",
        basis: int = NO_BASIS,
    ) -> None:
        """Switch to a saved tree that includes our state `since`, keeping the writes after it."""
        news = [
            head
            for head in context.heads.values()
            if head.counter > self.context.vector.get(head.replica, 0)
        ]
        devices = encoding.encode(sorted({head.device for head in news}))
        entry = Entry(self._next_number(), self.now(), doc, 0, 0, 0, client, basis, b"", devices)
        self.pending.append(entry)
        snapshot = Snapshot.of(entry.number, since, entry.time, tree.root, context)

        def switch() -> None:
            self.log.add_snapshot(snapshot)
            self.log.raise_floor({head.replica: head.counter for head in news})

        self._commit(switch)
        self.context.include(news)
        self._restore(snapshot, context.copy())
        self.observer.jumped(entry)
        self._announce_commit()


def _forget_folded(live: Overlay, folded: Overlay) -> None:
    for section, cells in folded.items():
        newer = {
            key: cell for key, cell in live.get(section, {}).items() if cells.get(key) is not cell
        }
        if newer:
            live[section] = newer
        else:
            live.pop(section, None)
