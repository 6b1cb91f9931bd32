"""A space's side of one connection."""

from collections.abc import Callable
from typing import Protocol

import trio

from crdtd.errors import StorageError
from crdtd.space.engine import Engine
from crdtd.space.standings import Standings
from crdtd.space.upkeep import Upkeep
from crdtd.space.watchers import Watchers
from crdtd.sync import PeerError
from crdtd.sync.gossip import Gossip
from crdtd.sync.session import Session
from crdtd.sync.source import SLICE_BYTES

_BEST_COMPRESSION = 64
"""A full slice of small deltas may arrive this much shorter, and still needs a turn of its own."""


class Exchange(Protocol):
    gossip: Gossip
    engine: Engine
    standings: Standings
    upkeep: Upkeep
    watchers: Watchers
    channels: dict[Session, "Channel"]

    def stir(self) -> None: ...

    def stir_soon(self) -> None: ...


class Channel:
    def __init__(self, space: Exchange, peer: str, flush: Callable[[], None]) -> None:
        self._space = space
        self._gossip = space.gossip
        self._replica = space.engine.replica
        self.session = space.gossip.open(peer)
        self.flush = flush
        space.channels[self.session] = self

    async def receive(self, messages: list[bytes]) -> None:
        """Handle messages as a batch, but let others have a turn during a large transfer."""
        start = size = 0
        for index, message in enumerate(messages):
            if size > SLICE_BYTES // _BEST_COMPRESSION:
                await self._space.upkeep.make_room()
                self._handle(messages[start:index])
                start, size = index, 0
                await trio.lowlevel.checkpoint()
            size += len(message)
        await self._space.upkeep.make_room()
        self._handle(messages[start:])

    def _handle(self, messages: list[bytes]) -> None:
        space = self._space
        if self.session not in space.channels:
            return
        space.engine.flush()
        try:
            self._gossip.receive(self.session, messages)
        except StorageError as error:
            self._replica.abandon(error)  # a delta may be half applied
            raise PeerError(f"cannot be served now: {error}") from error
        finally:
            space.watchers.release()  # these changes are on their authors' disks already
            space.engine.flush()
            space.stir()

    def outgoing(self) -> list[bytes]:
        try:
            return self._gossip.outgoing(self.session)
        except StorageError as error:
            self._space.engine.report(error)
            raise

    def probe(self) -> None:
        self.session.probe()
        self.flush()

    def close(self) -> None:
        if self._space.channels.pop(self.session, None):
            self._gossip.close(self.session)
            self._space.standings.save()
            self._space.stir_soon()

    @property
    def behind(self) -> int:
        ours, theirs = self._replica.context, self.session.theirs
        return ours.changes_ahead_of(theirs) + theirs.changes_ahead_of(ours)

    @property
    def synced(self) -> bool:
        session = self.session
        in_step = session.theirs.vector == self._replica.context.vector
        return session.greeted and in_step and not session.alarm

    @property
    def error(self) -> str | None:
        return self.session.alarm and f"It {self.session.alarm}"

    @property
    def received_pages(self) -> int:
        return self.session.fetch.received if self.session.fetch else 0

    @property
    def wanted_pages(self) -> int:
        return self.session.fetch.outstanding if self.session.fetch else 0
