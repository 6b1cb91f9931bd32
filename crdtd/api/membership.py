"""Socket methods that change who belongs to which space."""

from typing import Annotated

import msgspec

from crdtd.api.connection import Connection
from crdtd.api.registry import Empty, Params, method
from crdtd.config import parse_duration
from crdtd.errors import Invalid
from crdtd.net.addresses import Address
from crdtd.net.interfaces import reachable_at
from crdtd.node import Node, inviting, revoking, spaces
from crdtd.node.joining import Joiner
from crdtd.node.memberships import Membership
from crdtd.node.status import role_in
from crdtd.trust.codes import Code
from crdtd.trust.entries import Role
from crdtd.trust.invitations import DEFAULT_LIFETIME_SECONDS

_LONGEST_LIFETIME_SECONDS = 10 * 365 * 86400


class InviteParams(Params):
    space: str | None = None
    role: Role | None = None
    uses: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1
    expires: float | str = DEFAULT_LIFETIME_SECONDS  # seconds from now, or a duration like "7d"


class Invited(msgspec.Struct):
    code: str
    expires: float  # Unix time
    space: str
    role: Role
    uses: int
    addresses: list[str]  # for `via`
    discovery: bool


class JoinParams(Params):
    code: str
    via: str | None = None
    alias: str | None = msgspec.field(default=None, name="as")
    merge: bool = False


class Joined(msgspec.Struct):
    space: str
    role: str
    members: list[str]
    already: bool
    displaced: str | None


class RevokeParams(Params):
    device: str
    space: str | None = None


class Device(msgspec.Struct):
    id: str
    name: str


class Revoked(msgspec.Struct):
    device: Device
    spaces: list[str]
    not_told: list[Device]
    admitted: list[Device]  # the members that it let in, directly or not, and that stay


class NameParams(Params):
    name: str


class CreateParams(NameParams):
    history: bool = True


class LeaveParams(NameParams):
    force: bool = False


class Member(Device):
    role: str


class SpaceInfo(msgspec.Struct):
    name: str
    id: str
    role: str
    history: bool
    base_window: float
    members: list[Member]


class SpaceList(msgspec.Struct):
    spaces: list[SpaceInfo]


class Rotated(msgspec.Struct):
    space: str
    displaced: str | None


class NewIdentity(msgspec.Struct):
    device: Device
    previous: str
    kept: list[str]  # the spaces in which the new key is a member
    to_rejoin: list[str]


@method("invite")
async def invite(connection: Connection, params: InviteParams) -> Invited:
    """Make a code that admits other devices to a space."""
    node, expires = connection.node, params.expires
    lifetime = parse_duration(expires) if isinstance(expires, str) else expires
    if not 0 < lifetime <= _LONGEST_LIFETIME_SECONDS:
        raise Invalid("An invitation must last more than no time and at most ten years.")
    membership, made = inviting.invite(
        node.memberships, params.space, params.role, params.uses, lifetime
    )
    addresses = list(map(str, reachable_at(node.network.address)))
    return Invited(
        made.code.text,
        made.expires,
        membership.alias,
        made.role,
        made.uses,
        addresses,
        node.config.discovery,
    )


@method("join", in_order=False)
async def join(connection: Connection, params: JoinParams) -> Joined:
    """Enter the space that a code invites to. Safe to repeat."""
    node = connection.node
    joiner = Joiner(node.network, Code.parse(params.code), params.alias, params.merge)
    outcome = await joiner.join(None if params.via is None else Address.parse(params.via))
    joined = outcome.membership
    members = sorted(map(node.device_name, node.memberships.fellows(joined)))
    return Joined(joined.alias, role_in(node, joined), members, outcome.already, outcome.displaced)


@method("revoke")
async def revoke(connection: Connection, params: RevokeParams) -> Revoked:
    """Bar a device for good, from one space or from all that this device administers."""
    node = connection.node
    device, scope = revoking.revoke(node, params.device, params.space)
    not_told = [_device(node, member) for member in await revoking.not_yet_told(node, scope)]
    admitted = {member for one in scope for member in one.roster.admitted_by(device)}
    return Revoked(
        _device(node, device),
        [membership.alias for membership in scope],
        not_told,
        [_device(node, member) for member in sorted(admitted - {node.device_id})],
    )


@method("space.create")
async def create_space(connection: Connection, params: CreateParams) -> SpaceInfo:
    """Found an empty space, with this device as its admin."""
    node = connection.node
    await spaces.create(node.memberships, params.name, history=params.history)
    return _describe(node, node.memberships.named(params.name))


@method("space.list")
async def list_spaces(connection: Connection, params: Params) -> SpaceList:
    """This device's spaces and their members."""
    node = connection.node
    return SpaceList([_describe(node, membership) for membership in node.memberships.held()])


@method("space.leave")
async def leave_space(connection: Connection, params: LeaveParams) -> Empty:
    """Give up membership and delete the local copy."""
    await spaces.leave(connection.node.memberships, params.name, force=params.force)
    return Empty()


@method("space.rotate")
async def rotate_space(connection: Connection, params: NameParams) -> Rotated:
    """Replace a space by a new one with the same documents and no other members."""
    return Rotated(params.name, await spaces.rotate(connection.node.memberships, params.name))


@method("identity.reset")
async def reset_identity(connection: Connection, params: Params) -> NewIdentity:
    """Give this device a new key. It keeps its documents, and the spaces that it administers."""
    node = connection.node
    previous = node.device_id
    await spaces.reset_identity(node.memberships)
    roles = {one.alias: one.roster.role(node.device_id) for one in node.memberships.held()}
    kept = [alias for alias, role in roles.items() if role]
    to_rejoin = [alias for alias, role in roles.items() if not role]
    return NewIdentity(_device(node, node.device_id), previous, kept, to_rejoin)


def _device(node: Node, device: str) -> Device:
    return Device(device, node.device_name(device))


def _describe(node: Node, membership: Membership) -> SpaceInfo:
    roster = membership.roster
    members = [Member(one, node.device_name(one), role) for one, role in roster.roles().items()]
    members.sort(key=lambda member: (member.name, member.id))
    role = role_in(node, membership)
    window = node.memberships.config.base_window
    return SpaceInfo(membership.alias, roster.space, role, roster.keeps_history, window, members)
