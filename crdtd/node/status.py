"""The state of the device at a glance: spaces, peers, alarms and warnings."""

import time
from typing import Literal

import msgspec

from crdtd import __version__
from crdtd.node import Node
from crdtd.node.memberships import Membership

_CLOCK_SKEW_SECONDS = 60


class Notice(msgspec.Struct):
    kind: str
    message: str


class DeviceStatus(msgspec.Struct):
    id: str
    name: str
    address: str
    version: str


class SpaceStatus(msgspec.Struct):
    name: str
    role: str
    docs: int
    conflicts: int
    root: str
    holding_collection: list[str]


class PeerStatus(msgspec.Struct):
    id: str
    name: str
    state: Literal["synced", "syncing", "offline"]
    address: str | None
    behind: int
    last_seen: float | None  # Unix time
    bytes_sent: int
    bytes_received: int
    error: str | None
    received_pages: int
    wanted_pages: int
    spaces: list[str]


class Status(msgspec.Struct):
    device: DeviceStatus
    spaces: list[SpaceStatus]
    peers: list[PeerStatus]
    alarms: list[Notice]
    warnings: list[Notice]


async def status(node: Node) -> Status:
    memberships = node.memberships
    spaces, alarms = [], []
    for membership in memberships.held():
        if (store := memberships.stores.get(membership.id)) is None:
            continue
        summary = await store.summary()
        holding = sorted(map(node.device_name, summary.holding_collection))
        role = role_in(node, membership)
        spaces.append(
            SpaceStatus(
                membership.alias, role, summary.docs, summary.conflicts, summary.root, holding
            )
        )
        alarms += [Notice("store", f"{membership.alias}: {text}") for text in summary.alarms]
    fellows = {device for one in memberships.held() for device in memberships.fellows(one)}
    peers = sorted((_peer(node, device) for device in fellows), key=lambda p: (p.name, p.id))
    device = DeviceStatus(node.device_id, node.config.name, str(node.network.address), __version__)
    return Status(device, spaces, peers, alarms + _alarms(node), _warnings(node))


def role_in(node: Node, membership: Membership) -> str:
    roster = membership.roster
    return roster.role(node.device_id) or (
        "revoked" if node.device_id in roster.revoked else "none"
    )


def _peer(node: Node, device: str) -> PeerStatus:
    memberships, network = node.memberships, node.network
    shared = [one for one in memberships.held() if device in memberships.fellows(one)]
    stores = [memberships.stores[one.id] for one in shared if one.id in memberships.stores]
    sessions = network.peers.sharing(device)
    channels = [channel for session in sessions for channel in session.channels.values()]
    contact, traffic = node.contacts[device], network.peers.traffic[device]
    state: Literal["synced", "syncing", "offline"] = "offline"
    if any(not session.link.doubted for session in sessions):
        in_step = len(channels) >= len(shared) and all(channel.synced for channel in channels)
        state = "synced" if in_step else "syncing"
        error = next((channel.error for channel in channels if channel.error), None)
    else:
        problem = network.routes.problem(device)
        error = problem.message if problem else None
    return PeerStatus(
        id=device,
        name=node.device_name(device),
        state=state,
        address=next(map(str, network.routes.addresses(device)), None),
        behind=sum(store.behind(device) for store in stores),
        last_seen=round(time.time()) if sessions else contact.last_seen,
        bytes_sent=traffic.sent,
        bytes_received=traffic.received,
        error=error,
        received_pages=sum(channel.received_pages for channel in channels),
        wanted_pages=sum(channel.wanted_pages for channel in channels),
        spaces=[membership.alias for membership in shared],
    )


def _alarms(node: Node) -> list[Notice]:
    remedy = "as after a disk is cloned. Run `crdtd identity reset` on one of them."
    twins = {node.device_name(s.device) for s in node.network.peers if s.has_twin and s.channels}
    alarms = [
        Notice("duplicate_identity", f"Two machines have the key of {name!r}, {remedy}")
        for name in sorted(twins)
    ]
    if node.network.is_cloned:
        alarms.append(
            Notice("duplicate_identity", f"This machine and another have the same key, {remedy}")
        )
    alarms += [Notice("damage", text) for text in node.mender.alarms()]
    if unsaved := node.memberships.unsaved:
        alarms.append(Notice("storage", f"A change of membership is not saved yet. {unsaved}"))
    return alarms + [n for one in node.memberships.held() for n in _exclusion(node, one)]


def _exclusion(node: Node, membership: Membership) -> list[Notice]:
    match role_in(node, membership):
        case "revoked":
            kind, cause, first = "revoked", "was revoked from", "run `crdtd identity reset` and "
        case "none":
            kind, cause, first = "not_member", "has no valid grant in", ""
        case _:
            return []
    message = (
        f"This device {cause} {membership.alias!r}, so its copy is read-only and no longer syncs. "
        f"To return, {first}join with a new invitation; to delete the copy, `crdtd space leave`."
    )
    return [Notice(kind, message)]


def _warnings(node: Node) -> list[Notice]:
    skews = {s.device: s.clock_skew for s in node.network.peers if s.channels}
    warnings = [
        Notice(
            "clock_skew",
            f"The clock of {node.device_name(device)!r} is {abs(skew):,} s "
            f"{'ahead of' if skew > 0 else 'behind'} this one. Sync is unaffected, but times in "
            "history and ties between `lww` writes are. Run `timedatectl set-ntp true` on both.",
        )
        for device, skew in skews.items()
        if abs(skew) > _CLOCK_SKEW_SECONDS
    ]
    return warnings + [n for one in node.memberships.held() for n in _lack_of_admins(node, one)]


def _lack_of_admins(node: Node, membership: Membership) -> list[Notice]:
    admins = [device for device, role in membership.roster.roles().items() if role == "admin"]
    if len(admins) > 1 or not node.memberships.fellows(membership):
        return []
    if not admins:
        message = f"{membership.alias!r} has no admin left. Replace it with `crdtd space rotate`."
        return [Notice("no_admin", message)]
    message = (
        f"{node.device_name(admins[0])!r} is the sole admin of {membership.alias!r}: if it is "
        "lost, nobody can invite or revoke. Add another there with `crdtd invite --role admin`."
    )
    return [Notice("sole_admin", message)]
