"""Keeps a space's watchers up to date, without ever waiting for one."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import trio

from crdtd.document import patches
from crdtd.document.document import Before, Document
from crdtd.errors import StaleBase
from crdtd.lattice import encoding
from crdtd.lattice.cells import Cells, Overrun
from crdtd.replica import past
from crdtd.replica.state import State
from crdtd.space import notifications
from crdtd.space.engine import Engine, within_budget
from crdtd.space.notifications import Changed, Patch, Watcher
from crdtd.store.log import ANY_DOCUMENT, Entry

log = logging.getLogger(__name__)

_DOCUMENTS_PER_ROUND = 200


class Watchers:
    """A watcher that is slow, or missed a jump, is marked as behind and caught up by a task."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._replica = engine.replica
        self._by_doc: dict[str, set[Watcher]] = {}
        self._by_prefix: set[Watcher] = set()
        self._uncommitted: list[tuple[Watcher, Changed]] = []
        self.nursery: trio.Nursery | None = None

    def __iter__(self) -> Iterator[Watcher]:
        return iter([*self._by_prefix, *(w for group in self._by_doc.values() for w in group)])

    def add(self, watcher: Watcher, since: int | None) -> None:
        """`since` is the state that the watcher has, or None if nobody can tell any more."""
        if watcher.doc is None:
            self._by_prefix.add(watcher)
        else:
            self._by_doc.setdefault(watcher.doc, set()).add(watcher)
        if since != self._replica.number:
            self._fall_behind(watcher, watcher.doc or ANY_DOCUMENT, since)

    def remove(self, watcher: Watcher) -> None:
        self._by_prefix.discard(watcher)
        if watcher.doc in self._by_doc:
            self._by_doc[watcher.doc].discard(watcher)
            if not self._by_doc[watcher.doc]:
                del self._by_doc[watcher.doc]
        watcher.behind, watcher.unscanned_since = {}, None
        self._uncommitted = [held for held in self._uncommitted if held[0] is not watcher]

    def of(self, doc: str) -> list[Watcher]:
        by_prefix = (watcher for watcher in self._by_prefix if doc.startswith(watcher.prefix))
        return [*self._by_doc.get(doc, ()), *by_prefix]

    def watches(self, doc: str) -> bool:
        return doc in self._by_doc or bool(self._by_prefix and self.of(doc))

    def changed(self, document: Document, before: Before, since: int, entry: Entry) -> None:
        doc, replica = entry.doc, self._replica
        ready = []
        for watcher in self.of(doc):
            if (
                doc in watcher.behind
                or watcher.unscanned_since is not None
                or watcher.sink.backlogged
            ):
                self._fall_behind(watcher, doc, since)
            else:
                ready.append(watcher)
        if not ready:
            return
        try:
            made = within_budget(document, partial(_patches_for, ready, before))
        except Overrun:
            for watcher in ready:
                self._fall_behind(watcher, doc, since)
            return
        version, device = (
            replica.versions.name(entry.number),
            replica.context.heads[entry.replica].device,
        )
        recounted = next(iter(made.values())).conflicts != before.conflicts
        for watcher in ready:
            insist = recounted or watcher.sink.client.id == entry.client
            patch, seq = made[watcher.path, watcher.unit], watcher.sink.client.seq()
            if message := _message(watcher, doc, patch, version, device, seq, insist):
                message.more = bool(watcher.behind)
                self._uncommitted.append((watcher, message))

    def release(self) -> None:
        """Send what was held back, now that it is on some disk."""
        held, self._uncommitted = self._uncommitted, []
        for watcher, message in held:
            watcher.sink.notify("changed", message)
        for watcher, _ in held:
            watcher.sink.flush()

    def jumped(self, entry: Entry) -> None:
        for watcher in self.of(entry.doc) if entry.doc else self:
            self._fall_behind(watcher, entry.doc or watcher.doc or ANY_DOCUMENT, entry.number - 1)

    def reverted(self, docs: set[str]) -> None:
        """Watchers may have seen, or been counted as having seen, what is now undone."""
        unsent, self._uncommitted = self._uncommitted, []
        for watcher, message in reversed(unsent):
            watcher.exists = (watcher.exists or message.deleted) and not message.created
        for watcher in self:
            if watcher.unscanned_since is not None:
                watcher.unscanned_since = min(watcher.unscanned_since, self._replica.number)
        for doc in sorted(docs - {ANY_DOCUMENT}):
            for watcher in self.of(doc):
                self._fall_behind(watcher, doc, None)
                watcher.behind[doc] = None

    def _fall_behind(self, watcher: Watcher, doc: str, since: int | None) -> None:
        if doc:
            watcher.behind.setdefault(doc, since)
        elif watcher.unscanned_since is None:
            watcher.unscanned_since = -1 if since is None else since
        if not watcher.catching_up and self.nursery:
            watcher.catching_up = True
            self.nursery.start_soon(self._catch_up, watcher)

    async def _catch_up(self, watcher: Watcher) -> None:
        try:
            while watcher.behind or watcher.unscanned_since is not None:
                await watcher.sink.drained()
                self._engine.flush()
                if watcher.unscanned_since is not None:
                    await self._scan(watcher, watcher.unscanned_since)
                else:
                    await self._send_missed(watcher)
        except Exception as error:
            log.warning("Dropping a watcher that cannot be caught up: %r", type(error))
            watcher.sink.hang_up()
        finally:
            watcher.catching_up = False

    async def _scan(self, watcher: Watcher, since: int) -> None:
        replica, state = self._replica, self._replica.state()

        def changed_documents() -> dict[str, int | None]:
            with suppress(StaleBase):
                if since >= 0:
                    return dict.fromkeys(
                        sorted(past.documents_changed(replica, since, state.number)), since
                    )
            return dict.fromkeys(doc for doc, _ in state.roots(watcher.prefix))

        found = await self._engine.in_thread(changed_documents)
        if watcher.unscanned_since is None:
            return  # it was removed meanwhile
        for doc, number in found.items():
            known = watcher.behind.get(doc, number)
            if doc.startswith(watcher.prefix):
                watcher.behind[doc] = (
                    None if known is None or number is None else min(known, number)
                )
        # Plain changes were noted meanwhile, but another jump needs another scan.
        jumped = replica.log.first_change(ANY_DOCUMENT, state.number)[0]
        watcher.unscanned_since = state.number if jumped else None

    async def _send_missed(self, watcher: Watcher) -> None:
        replica = self._replica
        docs = dict(islice(watcher.behind.items(), _DOCUMENTS_PER_ROUND))
        state, seq = replica.state(docs), watcher.sink.client.seq()
        made = await self._engine.in_thread(
            lambda: [self._missed(state, doc, since, watcher) for doc, since in docs.items()]
        )
        self._engine.flush()
        for (doc, since), (patch, device, insist) in zip(docs.items(), made, strict=True):
            if doc not in watcher.behind:
                continue
            version = replica.versions.name(state.number)
            if message := _message(watcher, doc, patch, version, device, seq, insist):
                owed = len(watcher.behind) > 1 or state.number != replica.number
                message.more = owed and watcher.doc is None
                watcher.sink.notify("changed", message)
            undone = since is not None and watcher.behind[doc] is None
            del watcher.behind[doc]
            if undone or replica.log.first_change(doc, state.number)[0]:
                watcher.behind[doc] = None if undone else state.number
        watcher.sink.flush()

    def _missed(
        self, state: State, doc: str, since: int | None, watcher: Watcher
    ) -> tuple[Patch, str | None, bool]:
        """Return the patch, its author if it has one, and whether to send it even if empty."""
        old: Cells | None = None
        devices, own = set(), False
        with suppress(StaleBase):
            if since is not None:
                old = past.cells_at(self._replica, doc, since)
                for entry in self._replica.log.entries(since, state.number, doc):
                    own |= entry.client == watcher.sink.client.id
                    head = state.context.heads.get(entry.replica)
                    devices |= (
                        {head.device} if head else set(encoding.decode_unchecked(entry.requests))
                    )
        patch = notifications.missed(old, state.cells(doc), watcher)
        return patch, devices.pop() if len(devices) == 1 else None, own or patch.recounted


def _patches_for(
    watchers: list[Watcher], before: Before, document: Document
) -> dict[tuple[tuple[str, ...], int | None], Patch]:
    steps = patches.steps(document, before)
    forms = {(watcher.path, watcher.unit) for watcher in watchers}
    return {form: notifications.patch(document, steps, *form) for form in forms}


def _message(
    watcher: Watcher,
    doc: str,
    patch: Patch,
    version: str,
    device: str | None,
    seq: int,
    insist: bool,
) -> Changed | None:
    ops, created, deleted = patch.for_watcher(watcher)
    if ops is None and not insist:
        return None
    label = watcher.label(doc)
    return Changed(
        watcher.id,
        label,
        ops or notifications.NO_OPS,
        version,
        device,
        seq,
        patch.conflicts,
        created,
        deleted,
    )
