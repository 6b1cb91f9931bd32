"""Revoking a device, by name or id."""

import logging

import trio

from crdtd.errors import Invalid, NotFound
from crdtd.node import Node
from crdtd.node.memberships import Membership
from crdtd.node.spaces import require_admin

log = logging.getLogger(__name__)

_SHORTEST_ID_PREFIX = 6
_RECEIPT_SECONDS = 3.0


def revoke(node: Node, wanted: str, alias: str | None) -> tuple[str, list[Membership]]:
    """Return the device, and the spaces that it is now barred from."""
    memberships = node.memberships
    scope = memberships.held() if alias is None else [memberships.named(alias)]
    device = _identify(node, wanted, scope)
    scope = [membership for membership in scope if device in membership.roster.ever_granted]
    administered = [one for one in scope if one.roster.role(node.device_id) == "admin"]
    if not administered:
        require_admin(memberships, scope[0], "revoke")
    changed = [
        one.with_roster(one.roster.revoking(memberships.identity, device))
        for one in administered
        if device not in one.roster.revoked
    ]
    if changed:
        memberships.commit(*changed)
        log.info("Revoked %r (%s).", node.device_name(device), device)
    return device, [memberships.all[membership.id] for membership in administered]


def _identify(node: Node, wanted: str, scope: list[Membership]) -> str:
    # The name it joined under counts too, so a stolen device cannot hide by renaming itself.
    known = [pair for one in scope for pair in one.roster.ever_granted.items()]
    matches = {device for device, _ in known if device == wanted} or {
        device
        for device, grant in known
        if wanted in (grant.name, node.device_name(device))
        or (len(wanted) >= _SHORTEST_ID_PREFIX and device.startswith(wanted))
    }
    if matches == {node.device_id}:
        raise Invalid("A device cannot revoke itself. Use `crdtd space leave`.")
    matches.discard(node.device_id)
    current = {device for device in matches if any(device in one.roster.members for one in scope)}
    candidates = sorted(current or matches)
    if not candidates:
        raise NotFound(f"No member is called {wanted!r}. `crdtd space list` shows names and ids.")
    if len(candidates) > 1:
        raise Invalid(f"{wanted!r} could mean {' or '.join(candidates)}. Give the id.")
    return candidates[0]


async def not_yet_told(node: Node, scope: list[Membership]) -> list[str]:
    """Give connected members a moment to confirm, and return the members that have not."""
    peers = node.network.peers

    def untold() -> set[str]:
        current = [node.memberships.all.get(membership.id, membership) for membership in scope]
        return {
            device
            for membership in current
            for device in node.memberships.fellows(membership)
            if not any(session.holds(membership.roster) for session in peers.sessions(device))
        }

    with trio.move_on_after(_RECEIPT_SECONDS):
        while any(map(peers.reached, untold())):
            await trio.sleep(0.02)
    return sorted(untold())
