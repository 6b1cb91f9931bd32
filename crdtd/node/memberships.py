"""The spaces that this device holds: their rosters and names on disk, and their open stores."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import trio

from crdtd.config import Config
from crdtd.errors import NotFound, Recovering, StorageError
from crdtd.node.folder import Damaged, Folder, Record
from crdtd.safety import salvage
from crdtd.safety.checks import check_unopened
from crdtd.space import Space
from crdtd.store.database import TooNew
from crdtd.trust.encoding import Rejected
from crdtd.trust.entries import Entry
from crdtd.trust.invitations import Invitation
from crdtd.trust.roster import Roster

log = logging.getLogger(__name__)

DEFAULT_SPACE = "personal"
_FILE = "spaces.json"
_RETRY_SAVE_SECONDS = 2.0


@dataclass(frozen=True)
class Membership:
    alias: str  # empty once left: only the roster stays, until a member has heard the news
    roster: Roster
    invitations: dict[int, Invitation] = field(default_factory=dict)
    joined_with: tuple[bytes, ...] = ()  # hashes of codes, so that a repeated join needs no inviter
    displaced: bool = False

    @property
    def id(self) -> str:
        return self.roster.space

    def with_roster(self, roster: Roster) -> "Membership":
        """A revocation ends open invitations: the device could use one again with a new key."""
        invitations = self.invitations if roster.revoked == self.roster.revoked else {}
        return replace(self, roster=roster, invitations=invitations)


class _SavedSpace(msgspec.Struct):
    alias: str
    roster: list[Entry]
    invitations: dict[int, Invitation]
    joined_with: tuple[bytes, ...]
    displaced: bool


class _Saved(Record):
    spaces: list[_SavedSpace]


class Memberships:
    """Every change is saved as one file, so a crash leaves either the old set or the new."""

    def __init__(self, folder: Folder, config: Config) -> None:
        self.folder = folder
        self.config = config
        self.identity = folder.identity()
        self.all: dict[str, Membership] = {}  # by space id, as are the stores
        self.stores: dict[str, Space] = {}
        self.by_alias: dict[str, Space] = {}
        self.unsaved: StorageError | None = None
        self.unusable: dict[str, StorageError] = {}  # the held spaces whose stores await mending
        self.on_damage: Callable[[], None] = lambda: None
        self.on_change: Callable[[], None] = lambda: None
        self.lock = trio.Lock()  # held across changes that open or close stores
        self._running: dict[str, tuple[trio.CancelScope, trio.Event]] = {}
        saved = folder.load(_FILE, _Saved)
        self._is_first_start = saved is None
        if saved:
            self.all = {membership.id: membership for membership in self._restore(saved)}
        else:
            self.commit(Membership(DEFAULT_SPACE, Roster.found(self.identity, config.name)))
        self._unlisted = folder.stored_spaces() - self.all.keys()

    @property
    def device(self) -> str:
        return self.identity.device

    def held(self) -> list[Membership]:
        return sorted((m for m in self.all.values() if m.alias), key=lambda m: m.alias)

    def unlisted_stores(self) -> list[Path]:
        """Return the stores that were here at the start, and that no membership leads to."""
        paths = map(self.folder.database, sorted(self._unlisted - self.all.keys()))
        return list(filter(Path.exists, paths))

    def find(self, alias: str) -> Membership | None:
        return next((m for m in self.held() if m.alias == alias), None)

    def named(self, alias: str) -> Membership:
        if membership := self.find(alias):
            return membership
        names = ", ".join(repr(m.alias) for m in self.held()) or "none"
        raise NotFound(
            f"This device has no space {alias!r} (it has {names}). "
            "Make it with `crdtd space create`, or enter it with `crdtd join`."
        )

    def store(self, membership: Membership) -> Space:
        if (store := self.stores.get(membership.id)) is None:
            reason = self.unusable.get(membership.id) or "Try again."
            raise Recovering(f"The space {membership.alias!r} is being reopened. {reason}")
        return store

    def fellows(self, membership: Membership) -> list[str]:
        """The other members, if this device is one or still has to tell them that it left."""
        roster = membership.roster
        if membership.alias and not roster.role(self.device):
            return []
        return [device for device in roster.members if device != self.device]

    def commit(self, *changed: Membership, dropped: Iterable[str] = ()) -> None:
        """Save, then take effect. If the disk fails, nothing has changed."""
        updated = self._with(changed, dropped)
        self._save(updated)
        self.all = updated
        self._publish()

    def enforce(self, *changed: Membership, dropped: Iterable[str] = ()) -> None:
        """Take effect even if the disk fails: a full disk must not keep a revoked device in."""
        self.all = self._with(changed, dropped)
        try:
            self._save(self.all)
        except StorageError as error:
            if not self.unsaved:
                log.error("%s", error)
                self._nursery.start_soon(self._retry_save)
            self.unsaved = error
        self._publish()

    def learn(self, roster: Roster) -> None:
        if roster is not (membership := self.all[roster.space]).roster:
            self.enforce(membership.with_roster(roster))

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as self._nursery:
            for membership in self.held():
                try:
                    if not self._is_first_start:
                        check_unopened(self.folder.database(membership.id))
                    await self.open(membership.roster)
                except TooNew:
                    raise
                except StorageError as error:
                    self.unusable[membership.id] = error
            task_status.started()
            await trio.sleep_forever()

    async def open(self, roster: Roster) -> Space:
        """Peers see the store only while a committed membership gives it an alias."""
        store = Space(
            self.folder.database(roster.space),
            self.device,
            history=self.config.history if roster.keeps_history else 0,
            base_window=self.config.base_window,
        )
        token = trio.lowlevel.current_trio_token()
        store.replica.database.on_damage = lambda: token.run_sync_soon(self.on_damage)
        store.set_members(roster.roles(), roster.hash)
        await self._nursery.start(self._keep, roster.space, store)
        self.stores[roster.space] = store
        self._publish()
        return store

    async def close(self, space: str) -> None:
        self.unusable.pop(space, None)
        if space not in self.stores:
            return
        del self.stores[space]
        self._publish()
        scope, closed = self._running.pop(space)
        scope.cancel()
        await closed.wait()

    async def discard(self, space: str) -> None:
        await self.close(space)
        self.folder.delete_database(space)

    async def _keep(self, space: str, store: Space, task_status: trio.TaskStatus[None]) -> None:
        closed = trio.Event()
        with trio.CancelScope() as scope:
            self._running[space] = (scope, closed)
            async with trio.open_nursery() as nursery:
                await nursery.start(store.run)
                await nursery.start(salvage.run, store)
                task_status.started()
        closed.set()

    def _with(self, changed: Iterable[Membership], dropped: Iterable[str]) -> dict[str, Membership]:
        updated = self.all | {membership.id: membership for membership in changed}
        return {space: updated[space] for space in updated.keys() - set(dropped)}

    def _publish(self) -> None:
        opened = [(m, self.stores[m.id]) for m in self.held() if m.id in self.stores]
        self.by_alias = {membership.alias: store for membership, store in opened}
        for membership, store in opened:
            store.set_members(membership.roster.roles(), membership.roster.hash)
        self.on_change()

    def _save(self, memberships: dict[str, Membership]) -> None:
        spaces = [
            _SavedSpace(
                m.alias, list(m.roster.entries.values()), m.invitations, m.joined_with, m.displaced
            )
            for m in memberships.values()
        ]
        self.folder.save(_FILE, _Saved(spaces))
        self.unsaved = None

    async def _retry_save(self) -> None:
        while self.unsaved:
            await trio.sleep(_RETRY_SAVE_SECONDS)
            with suppress(StorageError):
                self._save(self.all)

    def _restore(self, saved: _Saved) -> list[Membership]:
        try:
            return [
                Membership(
                    s.alias, Roster.load(s.roster), s.invitations, s.joined_with, s.displaced
                )
                for s in saved.spaces
            ]
        except Rejected as error:
            raise Damaged(self.folder.path / _FILE) from error
