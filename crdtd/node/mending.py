"""Takes a suspect store out of service, checks it, rebuilds it if need be, and reopens it."""

import logging
import math
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import trio

from crdtd.errors import Invalid, StorageError
from crdtd.node.memberships import Membership, Memberships
from crdtd.replica.trail import parting, trail
from crdtd.safety import checks, kept, rebuilding
from crdtd.safety.checks import Checked
from crdtd.space import Space
from crdtd.space.opening import open_replica
from crdtd.store.database import Damaged, DiskFull

log = logging.getLogger(__name__)

_RETRY_SECONDS = 3.0
_FIRST_SCRUB_SECONDS = 3600.0
_SCRUB_SECONDS = 7 * 86400.0
_FROM_BACKUP = "`crdtd restore DOC --from BACKUP`, or `crdtd import BACKUP` if all is lost"


async def verify(store: Space) -> Checked:
    """Raises `Damaged`, and mending then follows by itself."""
    database = store.replica.database
    with ExitStack() as stack:
        async with store.engine.rewriting:
            view = await trio.to_thread.run_sync(stack.enter_context, database.frozen())
            if view is database:
                return await trio.to_thread.run_sync(checks.check, view)
        return await trio.to_thread.run_sync(checks.check, view)


class Mender:
    def __init__(self, memberships: Memberships) -> None:
        self._memberships = memberships
        self._wanted = trio.Event()
        self._logged: dict[str, str] = {}
        self._unsaved: set[str] = set()
        """The spaces whose deleted files stay open, until there is room to copy them."""
        memberships.on_damage = lambda: self._wanted.set()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        await self._mend_all()
        task_status.started()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._scrub)
            while True:
                unfinished = self._memberships.unusable or self._unsaved
                with trio.move_on_after(_RETRY_SECONDS if unfinished else math.inf):
                    await self._wanted.wait()
                self._wanted = trio.Event()
                await self._mend_all()

    async def _scrub(self) -> None:
        """Finds decay in what nobody reads, while peers still have their copies."""
        await trio.sleep(_FIRST_SCRUB_SECONDS)
        while True:
            for store in list(self._memberships.stores.values()):
                with suppress(StorageError):
                    await verify(store)
            await trio.sleep(_SCRUB_SECONDS)

    async def _mend_all(self) -> None:
        memberships = self._memberships
        async with memberships.lock:
            self._unsaved &= memberships.stores.keys()
            for held in memberships.held():
                store = memberships.stores.get(held.id)
                if store and (damage := store.replica.database.damage):
                    await self._take_out(held, store, damage)
                if held.id in memberships.unusable:
                    await self._mend(held)

    async def _take_out(self, held: Membership, store: Space, damage: Damaged) -> None:
        database = store.replica.database
        try:
            copy = await trio.to_thread.run_sync(kept.copy_if_displaced, database)
        except DiskFull:
            self._unsaved.add(held.id)
            return
        self._unsaved.discard(held.id)
        await self._memberships.close(held.id)
        kept.reinstate(copy, database.path)
        self._memberships.unusable[held.id] = damage

    async def _mend(self, held: Membership) -> None:
        memberships = self._memberships
        try:
            await trio.to_thread.run_sync(self._make_sound, held)
            await memberships.open(memberships.all[held.id].roster)
            del memberships.unusable[held.id]
        except StorageError as error:
            if self._logged.get(held.id) != str(error):
                self._logged[held.id] = str(error)
                log.error("%s", error)
            memberships.unusable[held.id] = error

    def _make_sound(self, held: Membership) -> None:
        """A suspicion is not enough: a reader may only have lost a race with the sweeper."""
        path, device = self._memberships.folder.database(held.id), self._memberships.device
        try:
            _check_closed(path, device)
        except Damaged as damage:
            wreck = rebuilding.after_damage(path, device)
            log.error("The store of %r is damaged: %s. Kept as %s.", held.alias, damage.what, wreck)

    async def unfork(self, held: Membership, *, discard: bool) -> rebuilding.Rewritten:
        memberships = self._memberships
        async with memberships.lock:
            store = memberships.store(held)
            path, device = memberships.folder.database(held.id), memberships.device
            if not any(session.their_trails for session in store.channels):
                raise Invalid(
                    "No connected peer contradicts this device, so nothing was changed. "
                    "Run this while `crdtd status` shows the alarm."
                )
            rebuild = partial(rebuilding.afresh, path, device)
            if not discard:
                store.writer.check_role()
                rebuild = partial(rebuilding.after_fork, path, device, *_fork_point(store))
            with trio.CancelScope(shield=True):
                await memberships.close(held.id)
                memberships.unusable[held.id] = StorageError("Its fork is being undone.")
                try:
                    done = await trio.to_thread.run_sync(rebuild)
                finally:
                    await self._mend(held)
                    self._wanted.set()
        return done

    def alarms(self) -> Iterator[str]:
        for held in self._memberships.held():
            yield from (f"{held.alias}: {text}" for text in self.problems(held))
        for store in self._memberships.unlisted_stores():
            yield (
                f"{store} belongs to a space that spaces.json does not list, as after that file "
                "was lost. Join the space again, and its documents return. If it had no other "
                "member, run `crdtd space create NAME`, stop the daemon, and move this file and "
                "any -wal beside it onto the name of the new store in that folder. Deleting it "
                "ends this alarm."
            )

    def problems(self, held: Membership) -> Iterator[str]:
        if error := self._memberships.unusable.get(held.id):
            yield f"Out of service. {error}"
        if held.id in self._unsaved:
            yield (
                "The store's file was deleted, and the disk is too full to put it back. Free some "
                "space, or run `crdtd backup` to another disk, before you stop the daemon."
            )
        for wreck in kept.damaged(self._memberships.folder.database(held.id)):
            from_reader = self._help_from_readers(held)
            if not (report := kept.report_of(wreck)).exists():
                yield (
                    f"The store was damaged, and is kept as {wreck}. Documents may be missing or "
                    "old until another writer is reached. If none is left, revoke them, and what "
                    f"is readable comes back; for the rest use {_FROM_BACKUP}.{from_reader}"
                )
            elif text := report.read_text("utf-8", "replace"):
                yield (
                    f"The store was damaged and has been rebuilt. {text} Bring back what is "
                    f"missing with {_FROM_BACKUP}.{from_reader} Deleting {wreck} ends this alarm."
                )

    def _help_from_readers(self, held: Membership) -> str:
        grants = held.roster.ever_granted
        fellows = self._memberships.fellows(held)
        readers = sorted(grants[d].name for d in fellows if held.roster.role(d) == "reader")
        if not readers or held.roster.role(self._memberships.device) == "reader":
            return ""
        return (
            f" A reader such as {readers[0]!r} has a copy but never sends it. To get a BACKUP, "
            f"run `crdtd backup --space {shlex.quote(held.alias)} FILE` there."
        )


def _check_closed(path: Path, device: str) -> None:
    checks.check_unopened(path)
    with closing(open_replica(path, device).database) as database:
        checks.check(database)


def _fork_point(store: Space) -> tuple[int, int]:
    """Return a forked replica, and the last of its counters that both sides agree on."""
    for author, theirs in (item for s in store.channels for item in s.their_trails.items()):
        if (shared := parting(trail(store.replica, author), theirs)) is not None:
            if any(s.theirs.vector.get(author, 0) > shared and not s.alarm for s in store.channels):
                raise Invalid(
                    "Another connected device holds this side's writes, and would send them back. "
                    "Stop this daemon, run `crdtd unfork --discard` there, and then try again."
                )
            return author, shared
    raise rebuilding.untraceable()
