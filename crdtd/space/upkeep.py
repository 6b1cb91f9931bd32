"""Background work on a store: checkpoints, joins of whole trees, expiry and sweeping."""

import math
from collections.abc import Awaitable, Callable

import trio

from crdtd.errors import StorageError
from crdtd.lattice.context import Context
from crdtd.lattice.facts import covers
from crdtd.replica import retention, state
from crdtd.replica.retention import Retention
from crdtd.replica.scrubbing import Scrubber
from crdtd.replica.views import Views
from crdtd.space.collector import Collector
from crdtd.space.engine import Engine
from crdtd.space.signal import Signal
from crdtd.store.tree import EMPTY, Tree
from crdtd.sync.gossip import Gossip

_QUIET_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_LONGEST_SLEEP = 3600.0  # the wall clock may jump, or the machine sleep
_MAX_UNFOLDED_ENTRIES = 4000
_MAX_UNFOLDED_BYTES = 8 << 20
_MAX_BACKLOG = 1.25
_PAGES_PER_SLICE = 200


class Upkeep:
    def __init__(
        self, engine: Engine, gossip: Gossip, keep: Retention, collector: Collector, views: Views
    ) -> None:
        self._engine = engine
        self._replica = engine.replica
        self._gossip = gossip
        self._retention = keep
        self._collector = collector
        self._views = views
        self._scrubber = Scrubber(engine.replica)
        self._lingering: set[bytes] = set()
        self._wanted = Signal()
        self._idle = False
        self._nudged = False
        self._unswept = False
        self.chores: list[Callable[[], Awaitable[None]]] = []
        """Run at the end of each round."""

    @property
    def _backlog(self) -> float:
        """How much has gathered in memory. At 1, a checkpoint is due."""
        replica = self._replica
        entries = replica.number - replica.snapshot.since
        return max(entries / _MAX_UNFOLDED_ENTRIES, replica.unfolded_bytes / _MAX_UNFOLDED_BYTES)

    @property
    def _overdue(self) -> bool:
        return self._backlog >= 1

    async def make_room(self) -> None:
        """Hold back a peer that sends faster than checkpoints fold."""
        if self._backlog >= _MAX_BACKLOG:
            async with self._engine.rewriting:
                pass

    def nudge(self) -> None:
        """Say that there may be work: soon if much has gathered, else once things are quiet."""
        self._nudged = True
        if self._idle or self._overdue:
            self._wanted.fire()

    async def run(self) -> None:
        replica = self._replica
        while True:
            await self._until_quiet()
            number, due = replica.number, replica.now() + _RETRY_SECONDS
            self._nudged = False
            try:
                due = await self._round()
            except StorageError as error:
                self._engine.report(error)
            if replica.number == number and not self._nudged:
                self._idle = True
                with trio.move_on_after(min(max(due - replica.now(), 0), _LONGEST_SLEEP)):
                    await self._wanted.wait()
                self._idle = False

    async def _until_quiet(self) -> None:
        """Steady writing that never pauses still gets a round every minute."""
        for _ in range(60):
            number = self._replica.number
            if self._overdue and not self._engine.trouble:
                return
            with trio.move_on_after(_QUIET_SECONDS):
                await self._wanted.wait()
            if self._replica.number == number:
                return

    async def _round(self) -> float:
        """Return the wall time at which the next round is due, if nothing changes before."""
        replica = self._replica
        await self.checkpoint()
        replica.database.expect_bulk(False)
        async with self._engine.rewriting:
            await self._collector.note_changes()
            expired, due = await trio.to_thread.run_sync(retention.expire, replica, self._retention)
            self._unswept |= expired
            if self._retention.is_forgetful:
                self._unswept |= await trio.to_thread.run_sync(self._scrubber.run)
            if self._unswept:
                await self._sweep()
        due = min(due, await self._collector.run() + replica.now())
        for chore in self.chores:
            await chore()
        return min(due, replica.now() + _RETRY_SECONDS if self._unswept else math.inf)

    async def _sweep(self) -> None:
        replica = self._replica
        if self._gossip.needs_loose_pages:
            return
        if self._lingering & self._held_by_readers():
            self._views.clear()
        garbage = await trio.to_thread.run_sync(retention.garbage, replica)
        for start in range(0, len(garbage), _PAGES_PER_SLICE):
            if self._gossip.needs_loose_pages:
                return
            replica.pages.delete(garbage[start : start + _PAGES_PER_SLICE])
            await trio.lowlevel.checkpoint()
        await trio.to_thread.run_sync(replica.database.shrink)
        self._lingering = self._held_by_readers()
        self._unswept = bool(self._lingering)

    def _held_by_readers(self) -> set[bytes]:
        """Return the roots that only a reader still keeps from being swept."""
        kept = {snapshot.root for snapshot in self._replica.log.snapshots()}
        return self._replica.pages.pinned() - kept - {EMPTY}

    async def checkpoint(self) -> bytes:
        """Fold the log into pages, and return the root, even if the disk is too full to save it."""
        replica = self._replica
        self._engine.flush()
        if replica.snapshot.since == replica.number:
            return replica.tree.root
        async with self._engine.rewriting:
            self._engine.flush()
            if replica.snapshot.since == replica.number:
                return replica.tree.root
            frozen = replica.state()
            try:
                tree = await trio.to_thread.run_sync(frozen.fold)
                try:
                    changed = await trio.to_thread.run_sync(_save, tree, frozen.tree)
                    replica.checkpoint(frozen, tree)
                    replica.pages.uncache(changed)  # or they would fill the cache, unread
                    self._engine.recovered()
                except StorageError as error:
                    self._engine.report(error)
            finally:
                replica.pages.discard_unsaved()
            return tree.root

    async def join(self, tree: Tree, context: Context) -> None:
        """Join a whole tree, from our store or another, and switch to the result."""
        replica = self._replica
        async with self._engine.rewriting:
            if tree.pages is not replica.pages:
                await trio.to_thread.run_sync(replica.pages.copy_from, tree.pages, tree.root)
                tree = Tree(replica.pages, tree.root)
            self._engine.flush()
            if covers(replica.context.vector, context.vector):
                return
            ours = replica.state()
            try:
                if not covers(context.vector, ours.context.vector):
                    tree = await trio.to_thread.run_sync(state.joined, ours, tree, context)
                    await trio.to_thread.run_sync(replica.pages.save)
            finally:
                replica.pages.discard_unsaved()
            self._engine.flush()
            ours.context.include(context.heads.values())
            replica.jump(ours.number, tree, ours.context)
            self._unswept = True


def _save(tree: Tree, older: Tree) -> list[bytes]:
    """Return the pages that only one of the trees has."""
    tree.pages.save()
    return older.differing_pages(tree)
