"""Decides which of this device's spaces each space of a backup joins."""

from crdtd.errors import Invalid
from crdtd.node import spaces
from crdtd.node.memberships import Memberships
from crdtd.replica.trail import adopt, fork_in_snapshot
from crdtd.safety.backups import Saved


async def join(memberships: Memberships, backup: list[Saved], into: str | None) -> list[str]:
    """Return the spaces' names here. Every one is checked before any is joined."""
    if into is not None and len(backup) > 1:
        raise Invalid("The backup holds several spaces. Say which one to import, with --space.")
    names = [spaces.check_alias(into or _destination(memberships, saved)) for saved in backup]
    for name, saved in zip(names, backup, strict=True):
        if held := memberships.find(name):
            store = memberships.store(held)
            store.writer.check_role()
            heads = saved.state.context.heads.values()
            replica = store.replica
            if replica.forked_replica(heads) or fork_in_snapshot(replica, heads, saved.landmarks):
                raise Invalid(
                    f"The backup contradicts writes that {name!r} holds, as happens when a running "
                    "machine is copied. Import it --into a new space, or take documents from it "
                    "with `crdtd restore DOC --from`."
                )
    for name, saved in zip(names, backup, strict=True):
        if not memberships.find(name):
            await spaces.create(memberships, name, history=saved.keeps_history)
        store = memberships.store(memberships.named(name))
        await store.upkeep.join(saved.state.tree, saved.state.context)
        adopt(store.replica, saved.landmarks)
    return names


def _destination(memberships: Memberships, saved: Saved) -> str:
    if (same := memberships.all.get(saved.id)) and same.alias:
        return same.alias
    if (namesake := memberships.find(saved.name)) and memberships.fellows(namesake):
        raise Invalid(
            f"The backup's {saved.name!r} is not the space of that name here, whose members would "
            "all receive its documents. Choose where it goes with --into, which may be a new name."
        )
    return saved.name
