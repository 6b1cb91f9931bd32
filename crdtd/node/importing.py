"""Decides which of this device's spaces each space of a backup joins."""

from crdtd.errors import Invalid, StorageError
from crdtd.node import spaces
from crdtd.node.memberships import Memberships
from crdtd.replica.trail import adopt, fork_in_snapshot
from crdtd.safety import salvage
from crdtd.safety.backups import Saved
from crdtd.space import Space
from crdtd.store.database import DiskFull

_OTHERWISE = (
    "Import it --into a new space, or take documents from it with `crdtd restore DOC --from`."
)


async def join(memberships: Memberships, backup: list[Saved], into: str | None) -> list[str]:
    """Return the spaces' names here. Every one is checked before any is joined."""
    if into is not None and len(backup) > 1:
        raise Invalid("The backup holds several spaces. Say which one to import, with --space.")
    names = [spaces.check_alias(into or _destination(memberships, saved)) for saved in backup]
    for name, saved in zip(names, backup, strict=True):
        if held := memberships.find(name):
            _check(memberships.store(held), name, saved)
    for index, (name, saved) in enumerate(zip(names, backup, strict=True)):
        try:
            await _join_one(memberships, name, saved)
        except StorageError as error:
            cause = "The disk is full." if isinstance(error, DiskFull) else error
            merged = ", ".join(map(repr, names[:index])) or "nothing"
            raise StorageError(
                f"The import stopped at {name!r}, having merged {merged}. {cause} "
                "Once that is put right, import the backup again: nothing counts twice."
            ) from error
    return names


def _check(store: Space, name: str, saved: Saved) -> None:
    store.writer.check_role()
    replica, context = store.replica, saved.state.context
    heads = context.heads.values()
    if replica.forked_replica(heads) or fork_in_snapshot(replica, heads, saved.landmarks):
        raise Invalid(
            f"The backup contradicts writes that {name!r} holds, as happens when a running "
            f"machine is copied. {_OTHERWISE}"
        )
    if salvage.would_count_twice(replica, context.vector):
        raise Invalid(
            f"The backup holds writes that were made anew when the store of {name!r} was "
            f"rebuilt, and they would count twice. {_OTHERWISE}"
        )


async def _join_one(memberships: Memberships, name: str, saved: Saved) -> None:
    if not memberships.find(name):
        await spaces.create(memberships, name, history=saved.keeps_history)
    store = memberships.store(memberships.named(name))
    await store.upkeep.join(saved.state.tree, saved.state.context)
    adopt(store.replica, saved.landmarks)


def _destination(memberships: Memberships, saved: Saved) -> str:
    if (same := memberships.all.get(saved.id)) and same.alias:
        return same.alias
    if (namesake := memberships.find(saved.name)) and memberships.fellows(namesake):
        raise Invalid(
            f"The backup's {saved.name!r} is not the space of that name here, whose members would "
            "all receive its documents. Choose where it goes with --into, which may be a new name."
        )
    return saved.name
