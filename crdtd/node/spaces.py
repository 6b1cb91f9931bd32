"""Making, entering, leaving and replacing spaces, and giving this device a new key."""

import shlex
from dataclasses import replace
from itertools import count

import trio

from crdtd.errors import Invalid, ReadOnly
from crdtd.net.messages import MAX_SPACES
from crdtd.node.memberships import Membership, Memberships
from crdtd.safety import kept
from crdtd.safety.checks import is_present
from crdtd.space import Space
from crdtd.trust.identity import Identity
from crdtd.trust.roster import Roster

MAX_ALIAS_LENGTH = 64


def check_alias(alias: str) -> str:
    fits = 0 < len(alias) <= MAX_ALIAS_LENGTH and alias == alias.strip()
    if not (fits and alias.isprintable() and ":" not in alias):
        raise Invalid(
            f"{alias[:80]!r} cannot name a space. Use 1 to {MAX_ALIAS_LENGTH} printable "
            "characters, with no colon and no blank at either end."
        )
    return alias


def check_room(memberships: Memberships) -> None:
    if len(memberships.all) >= MAX_SPACES:
        raise Invalid(f"A device holds at most {MAX_SPACES} spaces. Leave one first.")


def require_admin(memberships: Memberships, membership: Membership, action: str) -> None:
    if (role := membership.roster.role(memberships.device)) != "admin":
        raise ReadOnly(
            f"Only an admin of {membership.alias!r} can {action}, and this device is "
            f"{f'a {role}' if role else 'not a member'}. `crdtd space list` shows the admins."
        )


async def create(memberships: Memberships, alias: str, *, history: bool) -> None:
    async with memberships.lock:
        check_room(memberships)
        if memberships.find(check_alias(alias)):
            raise Invalid(f"There is already a space {alias!r} here. Choose another name.")
        roster = Roster.found(memberships.identity, memberships.config.name, history=history)
        await install(memberships, Membership(alias, roster), merge=False)


async def rotate(memberships: Memberships, alias: str) -> str | None:
    """Found a new space from the local data. Return the new name of the old one."""
    async with memberships.lock:
        check_room(memberships)
        return await _refound(memberships, memberships.named(alias))


async def _refound(memberships: Memberships, old: Membership) -> str | None:
    history = old.roster.keeps_history
    roster = Roster.found(memberships.identity, memberships.config.name, history=history)
    new = Membership(old.alias, roster, displaced=old.displaced)
    return await install(memberships, new, merge=True)


async def install(memberships: Memberships, new: Membership, *, merge: bool) -> str | None:
    """Give `new` its alias, and return the name under which the space that had it is kept.

    The caller holds the lock. A client that hangs up cannot stop this halfway.
    """
    with trio.CancelScope(shield=True):
        old = memberships.find(new.alias)
        unfinished = memberships.folder.merge_marker(new.id)
        if unfinished.exists() and new.id not in memberships.all:
            memberships.folder.delete_database(new.id)  # a crash cut an earlier merge short
        is_fresh = not memberships.folder.database(new.id).exists()
        store = await memberships.open(new.roster)
        try:
            if old and merge:
                if is_fresh:
                    unfinished.touch()
                await store.absorb(memberships.store(old))
            renamed = [_set_aside(memberships, memberships.all[old.id])] if old else []
            memberships.commit(new, *renamed)
        except BaseException:
            # Left behind, what it absorbed would be shared by a later join without `merge`.
            await (memberships.discard if is_fresh else memberships.close)(new.id)
            raise
        unfinished.unlink(missing_ok=True)
        if old is None:
            return None
        # Reopening sends its watchers to the new space, and no write can reach it by the old name.
        await memberships.close(old.id)
        old_store = await memberships.open(old.roster)
        if await _is_empty(old_store) and not memberships.fellows(renamed[0]):
            await _drop(memberships, old.id)
            return None
        if merge:
            await store.absorb(old_store)  # what was written during the first pass
    return renamed[0].alias


async def _is_empty(store: Space) -> bool:
    """A store that cannot be read also counts no documents, and must not pass for empty."""
    summary, path = await store.summary(), store.replica.database.path
    has_wreck = path and any(map(is_present, kept.damaged(path)))
    return not (summary.docs or summary.alarms or has_wreck)


async def _drop(memberships: Memberships, space: str) -> None:
    memberships.commit(dropped=[space])
    await memberships.discard(space)


def _set_aside(memberships: Memberships, old: Membership) -> Membership:
    stem = old.alias[: MAX_ALIAS_LENGTH - 10]
    names = (f"{stem}-old{'' if n == 1 else n}" for n in count(1))
    alias = next(name for name in names if not memberships.find(name))
    return replace(old, alias=alias, displaced=True, invitations={}, joined_with=())


async def leave(memberships: Memberships, alias: str, *, force: bool) -> None:
    """Delete the local copy. The members are told as soon as one can be reached."""
    async with memberships.lock:
        if not force:
            await _check_nothing_is_lost(memberships, memberships.named(alias))
        membership = memberships.named(alias)
        if memberships.fellows(membership):
            memberships.commit(Membership("", membership.roster.leaving(memberships.identity)))
        else:
            memberships.commit(dropped=[membership.id])
        with trio.CancelScope(shield=True):
            await memberships.discard(membership.id)


async def _check_nothing_is_lost(memberships: Memberships, membership: Membership) -> None:
    store, roles = memberships.store(membership), membership.roster.roles()
    empty = await _is_empty(store)
    fellows = memberships.fellows(membership)
    role = roles.get(memberships.device)
    if role == "admin" and fellows and all(roles[fellow] != "admin" for fellow in fellows):
        raise Invalid(
            f"This device is the only admin of {membership.alias!r}. Invite another with "
            "`crdtd invite --role admin`, or leave with --force."
        )
    if store.recovery.under_way and not empty and role != "reader":
        raise Invalid(
            f"The store of {membership.alias!r} was damaged, and may hold writes that no peer has "
            "yet. Wait until `crdtd status` shows no alarm, or leave with --force."
        )
    keepers = [fellow for fellow in fellows if roles[fellow] != "reader"]
    if not empty and role != "reader" and all(store.behind(keeper) for keeper in keepers):
        wait = f"Run `crdtd wait --space {shlex.quote(membership.alias)}` first, or"
        remedy = wait if keepers else "Keep a copy with `crdtd backup FILE`, then"
        raise Invalid(
            f"{membership.alias!r} holds changes that no other writer is known to have, and "
            f"leaving deletes them. {remedy} leave with --force."
        )


async def reset_identity(memberships: Memberships) -> None:
    """The old key admits the new one wherever it is an admin. Documents stay in every space."""
    async with memberships.lock:
        held, new = memberships.held(), Identity.generate()
        unshared = [one for one in held if one.roster.members.keys() == {memberships.device}]
        # Grants first: a crash before the key is replaced must leave the old key its place.
        memberships.commit(*(_handed_over(memberships, one, new) for one in held))
        memberships.folder.save_identity(new)
        with trio.CancelScope(shield=True):
            for membership in held:
                await memberships.close(membership.id)
            memberships.identity = new
            for membership in held:
                await memberships.open(memberships.all[membership.id].roster)
            # Machines made from one unpaired image are strangers, so each needs its own space.
            for membership in unshared:
                if await _refound(memberships, membership):
                    await _drop(memberships, membership.id)


def _handed_over(memberships: Memberships, membership: Membership, new: Identity) -> Membership:
    roster, old = membership.roster, memberships.identity
    if roster.role(old.device) == "admin":
        roster = roster.granting(old, new.certificate, memberships.config.name, "admin")
    return replace(membership, roster=roster, invitations={}, joined_with=())
