"""The event loop's hold on a replica: group commit, and big work in threads."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio

from crdtd.document.document import Document, read_cells
from crdtd.errors import StorageError
from crdtd.lattice.cells import Overrun
from crdtd.replica import opening
from crdtd.replica.replica import Commit, Replica
from crdtd.space.signal import Signal
from crdtd.store import worker
from crdtd.store.database import Damaged, DiskFull

T = TypeVar("T")
log = logging.getLogger(__name__)

LOOP_BUDGET = 6000
"""How many cells a request may handle on the event loop: some 10 ms of work."""
_THREAD_BUDGET = 150_000


class Engine:
    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.rewriting = trio.Lock()
        """Held by whatever makes a new tree or sweeps pages."""
        self.advanced = Signal()
        """Fires when the state, or what we know of a peer, has moved on."""
        self.trouble: StorageError | None = None
        """Why the store failed, until it next works."""
        self._readers = trio.CapacityLimiter(2)  # more would only fight the loop for the GIL
        self._last_writer = ""

    def report(self, error: StorageError) -> None:
        if self.trouble is None or str(self.trouble) != str(error):
            log.error("%s", error)
        self.trouble = error
        self.advanced.fire()

    def recovered(self) -> None:
        if self.trouble and not isinstance(self.trouble, Damaged):
            log.info("The store works again.")
            self.trouble = None

    def notice_room(self) -> None:
        """With nothing left to write, no commit would show that a full disk has room again."""
        if isinstance(self.trouble, DiskFull) and self.replica.database.has_room():
            self.recovered()

    def flush(self) -> None:
        """Commit what is pending, so that the state may be shown. Its writers learn of failure."""
        try:
            self.replica.commit()
        except StorageError as error:
            self.report(error)

    async def commit(self, commit: Commit, writer: str) -> None:
        """Return once a commit is on disk."""
        if commit is self.replica.next_commit and writer != self._last_writer:
            self._last_writer = writer
            await trio.lowlevel.cancel_shielded_checkpoint()  # let other ready clients join it
        self.flush()
        if commit.error:
            raise commit.error

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await trio.to_thread.run_sync(work, limiter=self._readers)

    async def open(self, doc: str) -> None:
        """Open a document in a thread, if doing so on first use would hold up other clients."""
        if opening.is_slow(self.replica, doc):
            self.flush()
            state = self.replica.state([doc])
            document = await self.in_thread(partial(Document, state.cells(doc)))
            self.flush()
            opening.finish(self.replica, document, state.number)

    async def read(self, doc: str, reader: Callable[[Document], T]) -> tuple[T, int]:
        """Read a document, and return the number of the state that was read too.

        A reader that is a `partial` must be picklable, and moves to a process if the job is huge.
        """
        self.flush()
        document, number = self.replica.document(doc), self.replica.number
        try:
            return within_budget(document, reader), number
        except Overrun:
            cells = document.cells.copy()
        job = partial(read_cells, reader, cells)
        with suppress(Overrun):
            cells.budget = _THREAD_BUDGET if isinstance(reader, partial) else math.inf
            return await self.in_thread(job), number
        cells.budget = math.inf
        return await self.in_thread(partial(worker.run, self.replica.pages, job)), number


def within_budget(document: Document, reader: Callable[[Document], T]) -> T:
    document.cells.budget = LOOP_BUDGET
    try:
        return reader(document)
    finally:
        document.cells.budget = math.inf
