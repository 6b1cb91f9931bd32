"""Carries out local writes: small ones on the event loop, large ones in a thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import trio

from crdtd.document.requests import Encoded
from crdtd.errors import Invalid, ReadOnly, StorageError
from crdtd.lattice.cells import Overrun
from crdtd.lattice.widths import CODE_POINTS
from crdtd.replica import opening
from crdtd.replica.views import View, Views
from crdtd.replica.writing import Action, BulkWrite, Burst
from crdtd.space.engine import LOOP_BUDGET, Engine


@dataclass
class Client:
    """Who writes: a connection or, once `hello` names it, every connection of that name."""

    id: str
    unit: int = CODE_POINTS
    last_seq: Callable[[], int] | None = None
    """Only a named client numbers its writes."""
    numbered_as: str = ""
    """The client whose `seq` this write has, if that is another."""

    def is_repeat(self, seq: int, last: int) -> bool:
        if self.last_seq is None:
            raise Invalid("`seq` needs a named client. Send `hello` with `client` first.")
        if seq > last + 1:
            raise Invalid(
                f"This client's next `seq` is {last + 1}, not {seq}: an earlier write was refused "
                "or lost, so this one was not applied. Go on from that number.",
                expected_seq=last + 1,
            )
        return seq <= last

    def seq(self) -> int:
        return self.last_seq() if self.last_seq else 0


class Writer:
    def __init__(self, engine: Engine, views: Views, may_write: Callable[[], bool]) -> None:
        self._engine = engine
        self._replica = engine.replica
        self._views = views
        self._may_write = may_write
        self._busy: dict[str, trio.Event] = {}

    def is_busy(self, doc: str) -> bool:
        return doc in self._busy

    def is_ready(self, doc: str) -> bool:
        """Tell whether a small write can run at once."""
        return doc not in self._busy and not opening.is_slow(self._replica, doc)

    @contextmanager
    def _holding(self, doc: str) -> Iterator[None]:
        self._busy[doc] = trio.Event()
        try:
            yield
        finally:
            self._busy.pop(doc).set()

    async def settled(self) -> None:
        """Wait for the large writes that are under way."""
        for busy in list(self._busy.values()):
            await busy.wait()
        self._engine.flush()

    def view(self, doc: str, client: Client, base: str | None) -> View | None:
        if base is None:
            return None
        self._engine.flush()
        version = self._replica.versions.parse(base, self._replica.number)
        return self._views.get(doc, client.id, version)

    def number_of(self, base: str | None) -> int | None:
        replica = self._replica
        return None if base is None else replica.versions.parse(base, replica.number).number

    def check_role(self) -> None:
        if not self._may_write():
            raise ReadOnly(
                "This device may not write to that space: it is a reader there, or was revoked. "
                "Ask an admin for an invitation with `--role writer`."
            )

    def burst(self, doc: str, client: Client, view: View | None = None) -> Burst:
        self.check_role()
        return Burst(self._replica, doc, client.id, client.unit, view, LOOP_BUDGET)

    async def write(
        self,
        doc: str,
        action: Action,
        client: Client,
        base: str | None = None,
        seq: int | None = None,
        *,
        large: bool = False,
        changes: int = 1,
    ) -> str:
        """Run one transaction, and return the version after it once that is on disk."""
        while (busy := self._busy.get(doc)) is not None:
            await busy.wait()
        if not large and not self.is_ready(doc):
            with self._holding(doc):
                await self._engine.open(doc)
        if seq is None or not client.is_repeat(seq, client.seq()):
            try:
                if large:
                    raise Overrun
                view = self.view(doc, client, base)
                self.write_small(doc, action, client, view, base, seq, changes)
            except Overrun:
                with self._holding(doc):
                    await self._write_large(doc, action, client, base, seq, changes)
        version = self._replica.versions.name(self._replica.number)
        await self._engine.commit(self._replica.next_commit, client.id)
        return version

    def write_small(
        self,
        doc: str,
        action: Action,
        client: Client,
        view: View | None,
        base: str | None,
        seq: int | None,
        changes: int,
    ) -> None:
        """Run one transaction for the next commit. Raises `Overrun` if it is not small."""
        burst = self.burst(doc, client, view)
        try:
            burst.run(action, changes)
            if seq:
                self._replica.set_seq(client.numbered_as or client.id, seq)
        finally:
            burst.finish(base=self.number_of(base))

    async def _write_large(
        self,
        doc: str,
        action: Action,
        client: Client,
        base: str | None,
        seq: int | None,
        changes: int,
    ) -> None:
        replica = self._replica
        try:
            apart = isinstance(action, Encoded)
            async with self._engine.rewriting:
                self.check_role()
                self._engine.flush()
                write = BulkWrite(replica, doc, client.id, self.view(doc, client, base))
                await trio.to_thread.run_sync(
                    partial(write.run, apart=apart), action, client.unit, changes
                )
                self._engine.flush()
                if seq:
                    replica.set_seq(client.numbered_as or client.id, seq)
                write.finish()
                replica.commit()
        except StorageError:
            replica.pages.discard_unsaved()
            replica.renew_identity()
            raise
