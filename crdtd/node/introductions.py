"""How two members that have never heard of each other come to: each shows its chain of grants.

Nobody is trusted here. A grant is an admin's signed word, so it does not matter who delivers it.
"""

import secrets

from crdtd.net.messages import PROTOCOL, Chains, Entries, Knock, Refuse
from crdtd.net.wire import Wire
from crdtd.node.memberships import Memberships
from crdtd.trust.pairing import space_tag
from crdtd.trust.roster import Roster

_TAGS_PER_BLOCK = 8  # padding, to blur how many spaces this device has


def worth_knocking(memberships: Memberships, device: str) -> list[Roster]:
    return [
        membership.roster
        for membership in memberships.all.values()
        if memberships.fellows(membership) and device not in membership.roster.revoked
    ]


async def knock(wire: Wire, memberships: Memberships) -> bool:
    """Return whether the device on the guest connection proved to be a member of something."""
    rosters = worth_knocking(memberships, wire.device)
    tags = [space_tag(roster.space, wire.device) for roster in rosters]
    tags += [secrets.token_bytes(16) for _ in range(-len(tags) % _TAGS_PER_BLOCK)]
    await wire.send(Knock(PROTOCOL, memberships.device, sorted(tags)))
    answer = await wire.receive(Chains | Refuse)
    if isinstance(answer, Refuse):
        return False
    shared = _admit(memberships, wire.device, answer)
    await wire.send(_chains(memberships, shared))
    await wire.receive(Chains)  # empty: it now accepts our certificate
    return bool(shared)


async def answer_knock(wire: Wire, memberships: Memberships, knock: Knock) -> None:
    tags = set(knock.tags)
    rosters = [
        membership.roster
        for membership in memberships.held()
        if space_tag(membership.id, memberships.device) in tags
        and knock.device not in membership.roster.revoked
    ]
    await wire.send(_chains(memberships, rosters))
    _admit(memberships, knock.device, await wire.receive(Chains))
    await wire.send(Chains([]))


def _chains(memberships: Memberships, rosters: list[Roster]) -> Chains:
    return Chains([Entries(roster.space, roster.chain(memberships.device)) for roster in rosters])


def _admit(memberships: Memberships, device: str, shown: Chains) -> list[Roster]:
    """Return the rosters, among those shown, that list the device."""
    admitted = []
    for chain in shown.chains:
        if membership := memberships.all.get(chain.space):
            roster = membership.roster
            if device not in roster.members:
                roster = roster.admitting(device, chain.entries)
                memberships.learn(roster)
            if device in roster.members:
                admitted.append(roster)
    return admitted
