"""The signed statements that a roster is made of.

Each names, in `under`, the grant that its signer holds. So every entry hangs from the founding
grant by a chain of hashes, and means nothing in any other space.
"""

import hashlib
from typing import Annotated, Literal

import msgspec

from crdtd.trust.encoding import Rejected, decode, encode
from crdtd.trust.identity import Certificate, DeviceId, DeviceName, Identity

Role = Literal["reader", "writer", "admin"]
ROLES: tuple[Role, ...] = ("reader", "writer", "admin")  # weakest first
SpaceId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}\Z")]


class Grant(msgspec.Struct, frozen=True, tag="grant"):
    """Admits a device. The founder's own has an empty `under`, and settles `history`."""

    under: bytes
    certificate: Certificate
    name: DeviceName
    role: Role
    nonce: Annotated[bytes, msgspec.Meta(max_length=16)]
    history: bool = True


class Revocation(msgspec.Struct, frozen=True, tag="revocation"):
    """Bars a device for good. Of the grants that it signed, only those in `keeps` stand."""

    under: bytes
    device: DeviceId
    keeps: tuple[bytes, ...]


class Departure(msgspec.Struct, frozen=True, tag="departure"):
    """Gives up the grant `under`. Of the grants made under it, only those in `keeps` stand."""

    under: bytes
    keeps: tuple[bytes, ...]


Statement = Grant | Revocation | Departure


class Entry(msgspec.Struct, frozen=True, array_like=True):
    body: bytes
    signature: bytes

    @property
    def id(self) -> bytes:
        return hashlib.sha256(self.body).digest()

    def statement(self) -> Statement:
        statement: Statement = decode(self.body, Statement)
        if encode(statement) != self.body:
            raise Rejected("a roster entry that is not canonical")
        return statement


def sign(identity: Identity, statement: Statement) -> Entry:
    body = encode(statement)
    return Entry(body, identity.sign(body))


def space_id(founding: Entry) -> str:
    return founding.id[:20].hex()
