"""Wires one space's parts together."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import trio

from crdtd.document.document import Before, Document
from crdtd.errors import StorageError
from crdtd.lattice.facts import covers
from crdtd.replica.replica import Observer
from crdtd.replica.retention import Retention
from crdtd.replica.views import Views
from crdtd.safety import kept
from crdtd.space.channel import Channel
from crdtd.space.collector import Collector
from crdtd.space.engine import Engine
from crdtd.space.opening import open_replica
from crdtd.space.presence import Presence
from crdtd.space.recovery import Recovery
from crdtd.space.standings import Standings
from crdtd.space.summary import Counter, Summary
from crdtd.space.upkeep import Upkeep
from crdtd.space.watchers import Watchers
from crdtd.space.writer import Writer
from crdtd.store.log import Entry
from crdtd.store.tree import EMPTY_ROOT_HASH
from crdtd.sync import stability
from crdtd.sync.gossip import Gossip
from crdtd.sync.session import Session


class Space(Observer):
    def __init__(self, path: Path, device: str, *, history: float, base_window: float) -> None:
        self.retention = Retention(history, base_window)
        self.replica = replica = open_replica(path, device)
        self.engine = engine = Engine(replica)
        self.gossip = Gossip(replica, trio.current_time)
        self.views = Views(replica, base_window)
        self.writer = Writer(engine, self.views, lambda: self.gossip.writes(device))
        self.subtracting = trio.Lock()
        """Held by a revert of increments, so that the next one sees it."""
        self.watchers = Watchers(engine)
        self.presence = Presence(self.gossip.board, self.watchers)
        self.collector = Collector(engine, self.gossip, self.writer, base_window, self.stir_soon)
        self.upkeep = Upkeep(engine, self.gossip, self.retention, self.collector, self.views)
        self.recovery = Recovery()
        self.counter = Counter(engine)
        self.standings = Standings(replica, self.gossip)
        self.channels: dict[Session, Channel] = {}
        self._timer = trio.CancelScope()
        self._joining = False
        replica.observer = self
        self.gossip.board.listeners.append(self.presence.heard)
        self.gossip.board.listeners.append(self._heard)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Do the space's upkeep until cancelled, then close its store."""
        try:
            async with trio.open_nursery() as nursery:
                self.watchers.nursery = nursery
                nursery.start_soon(self.upkeep.run)
                nursery.start_soon(self._gossip_on_time)
                task_status.started()
        finally:
            self.watchers.nursery = None
            self.engine.flush()
            for watcher in self.watchers:
                watcher.sink.hang_up()
            self.recovery.release()
            self.standings.save()
            kept.close(self.replica.database)

    def watches(self, doc: str) -> bool:
        return self.watchers.watches(doc)

    def changed(self, document: Document, before: Before, since: int, entry: Entry) -> None:
        self.watchers.changed(document, before, since, entry)

    def jumped(self, entry: Entry) -> None:
        self.watchers.jumped(entry)

    def committed(self) -> None:
        self.engine.recovered()
        self.stir()
        self.watchers.release()
        self.upkeep.nudge()

    def reverted(self, docs: set[str], error: StorageError) -> None:
        self.engine.report(error)
        self.views.clear()
        self.watchers.reverted(docs)
        self.gossip.storage_failed()

    def _heard(self, device: str, topic: str, body: bytes | None) -> None:
        if topic == stability.TOPIC and device != self.replica.device:
            self.upkeep.nudge()

    def stir(self) -> None:
        """Let every session say what it has to."""
        if not self._joining and self.gossip.fetched():
            self.stir_soon()
        if (deadline := self.gossip.advance()) < self._timer.deadline:
            self._timer.deadline = deadline
        for channel in list(self.channels.values()):
            channel.flush()
        self.engine.advanced.fire()

    def stir_soon(self) -> None:
        self._timer.deadline = -math.inf

    async def _gossip_on_time(self) -> None:
        while True:
            with self._timer:
                await trio.sleep_forever()
            self._timer = trio.CancelScope()
            if (session := self.gossip.fetched()) and not self._joining and self.watchers.nursery:
                self._joining = True
                self.watchers.nursery.start_soon(self._finish_repair, session)
            self.stir()

    async def _finish_repair(self, session: Session) -> None:
        try:
            if fetch := session.fetch:
                await self.upkeep.join(fetch.tree, fetch.context)
                self.gossip.deliver()
                self.engine.flush()
        except StorageError as error:
            self.engine.flush()
            self.replica.abandon(error)
        session.end_repair()
        self._joining = False
        self.stir()

    def set_members(self, roles: Mapping[str, str], roster_hash: bytes) -> None:
        self.gossip.roles, self.collector.roster_hash = dict(roles), roster_hash
        self.stir_soon()
        self.upkeep.nudge()

    def attach(self, peer: str, flush: Callable[[], None]) -> Channel:
        self.stir_soon()
        return Channel(self, peer, flush)

    def renew_replica(self) -> None:
        self.replica.renew_identity()

    def behind(self, peer: str) -> int:
        return self.standings.behind(peer)

    async def summary(self) -> Summary:
        docs, conflicts, root = 0, dict[str, int](), b""
        self.engine.notice_room()
        try:
            docs, conflicts = await self.counter.counts()
            root = await self.upkeep.checkpoint() or EMPTY_ROOT_HASH
        except StorageError as error:
            self.engine.report(error)
        alarms = [f"The device {s.peer} {s.alarm}" for s in self.channels if s.alarm]
        alarms += [str(self.engine.trouble)] if self.engine.trouble else []
        return Summary(
            docs, sum(conflicts.values()), root.hex(), alarms, self.collector.held_back_by()
        )

    async def wait(self, peers: int | None) -> None:
        """Return once we and that many peers each have on disk what the other had at the call."""
        self.engine.flush()
        ours = dict(self.replica.context.vector)
        connected = {session.peer for session in self.channels}
        asked: dict[Session, int] = {}
        theirs: dict[str, dict[int, int]] = {}
        done: set[str] = set()
        while True:
            for session, channel in list(self.channels.items()):
                if session not in asked:
                    asked[session] = session.ask()
                    channel.flush()
                elif session.answered >= asked[session] and not session.alarm:
                    wanted = theirs.setdefault(session.peer, dict(session.theirs.vector))
                    here = not self.replica.pending and covers(self.replica.context.vector, wanted)
                    if here and covers(session.theirs.vector, ours):
                        done.add(session.peer)
            connected &= {session.peer for session in self.channels}
            if len(done) >= peers if peers is not None else done and done >= connected:
                return
            await self.engine.advanced.wait()

    async def absorb(self, other: "Space") -> None:
        """Join another space's state into this one."""
        await other.upkeep.checkpoint()
        if other.engine.trouble:
            raise other.engine.trouble
        await self.upkeep.join(other.replica.tree, other.replica.snapshot.context())
