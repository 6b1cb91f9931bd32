"""Runs collection on the event loop: reports, takes turns with other writers, and removes."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import trio

from crdtd.document.garbage import Garbage
from crdtd.errors import ReadOnly
from crdtd.lattice.facts import Vector
from crdtd.replica.collection import CLIENT, Batch, Collection
from crdtd.space.engine import Engine
from crdtd.space.writer import Client, Writer
from crdtd.sync.gossip import Gossip
from crdtd.sync.stability import Stability

_TURN_SECONDS = 10.0
"""How long each writer leaves to the one before it. Doing the work twice would only be wasteful."""
_SMALL = 1000
_DOCUMENTS_PER_COMMIT = 100


class Collector:
    def __init__(
        self,
        engine: Engine,
        gossip: Gossip,
        writer: Writer,
        base_window: float,
        stir: Callable[[], None],
    ) -> None:
        """`stir` sends what was posted on the board."""
        self._engine = engine
        self._replica = engine.replica
        self._gossip = gossip
        self._writer = writer
        self._stir = stir
        self._collection = Collection(engine.replica, base_window)
        self._stability = Stability(gossip.board, engine.replica.device)
        self._turn: tuple[float, Vector] | None = None
        """When our turn comes, and what was stable when we began to wait for it."""
        self.roster_hash = b""

    @property
    def _writers(self) -> list[str]:
        return sorted(filter(self._gossip.writes, self._gossip.roles))

    def held_back_by(self) -> list[str]:
        ours = self._replica.context.vector
        return self._stability.lagging(self._writers, self.roster_hash, ours)

    async def note_changes(self) -> None:
        if self._gossip.writes(self._replica.device):
            await trio.to_thread.run_sync(self._collection.note_changes)

    async def run(self) -> float:
        """Do what is due. Returns in how many seconds to call again, if nothing happens before."""
        if not self._gossip.writes(self._replica.device):
            return math.inf
        self._engine.flush()
        self._stability.report(
            self.roster_hash, self._replica.context.vector, self._collection.oldest_base()
        )
        self._stir()
        while True:
            if self._turn is None:
                ours = self._replica.context.vector
                stable = self._stability.stable(self._writers, self.roster_hash, ours)
                if not self._collection.due(stable):
                    return math.inf
                delay = _TURN_SECONDS * self._stability.turn(self._writers)
                self._turn = trio.current_time() + delay, stable
            start, stable = self._turn
            if (wait := start - trio.current_time()) > 0:
                return wait
            self._turn = None
            if batches := self._collection.due(stable):
                await self._collect(batches, stable)

    async def _collect(self, batches: list[Batch], stable: Vector) -> None:
        self._engine.flush()
        search = self._collection.search(self._replica.state(), batches, stable)
        while found := await self._engine.in_thread(
            lambda: list(islice(search, _DOCUMENTS_PER_COMMIT))
        ):
            for doc, garbage in found:
                await self._remove(doc, garbage)
            self._replica.commit()
        self._collection.done(batches)

    async def _remove(self, doc: str, garbage: Garbage) -> None:
        await trio.lowlevel.checkpoint()
        if not self._gossip.writes(self._replica.device):
            return
        if len(garbage) <= _SMALL and not self._writer.is_busy(doc):
            self._collection.remove(doc, garbage)
            return
        with suppress(ReadOnly):  # revoked meanwhile
            await self._writer.write(
                doc,
                lambda editor: garbage.remove_in(editor.transaction),
                Client(CLIENT),
                large=True,
                changes=0,
            )
