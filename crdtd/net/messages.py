"""The control messages. docs/protocol.md gives their order and meaning."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from crdtd.trust.encoding import Rejected, decode
from crdtd.trust.entries import Entry, Role, SpaceId
from crdtd.trust.identity import Certificate, DeviceId, DeviceName

PROTOCOL = 1
MAX_SPACES = 1024
_ENTRY_BATCH_BYTES = 256 << 10

Port = Annotated[int, Meta(ge=1, le=65535)]
Token = Annotated[bytes, Meta(max_length=64)]


class Message(msgspec.Struct, tag=str.lower):
    pass


class Hello(Message):
    protocol: int
    name: DeviceName
    port: Port
    clock: Annotated[int, Meta(ge=-(2**53), le=2**53)]
    run: Token  # drawn at each start, to tell a restart from a second machine with the same key


class Offer(Message):
    space: SpaceId
    roster: Token
    channel: Annotated[int, Meta(ge=1, le=65535)]


class Decline(Message):
    space: SpaceId


class Entries(Message):
    space: SpaceId
    entries: list[Entry]


class Ping(Message):
    pass


class Pong(Message):
    pass


class Cloned(Message):
    """Whether the sender is talking to two machines that hold the receiver's key."""

    present: bool


class Knock(Message):
    protocol: int
    device: DeviceId
    tags: Annotated[list[Token], Meta(max_length=MAX_SPACES)]


class Chains(Message):
    chains: Annotated[list[Entries], Meta(max_length=MAX_SPACES)]


class Pair(Message):
    protocol: int
    number: int
    certificate: Certificate


class Share(Message):
    share: Token


class Proof(Message):
    share: Token
    proof: Token


class Terms(Message):
    proof: Token
    space: SpaceId
    alias: Annotated[str, Meta(max_length=255)]
    role: Role


class Accept(Message):
    name: DeviceName
    port: Port


class Welcome(Message):
    addresses: dict[DeviceId, tuple[Annotated[str, Meta(max_length=255)], Port]]


Reason = Literal["unknown", "wrong_code", "busy", "revoked", "storage", "protocol"]


class Refuse(Message):
    reason: Reason


MemberMessage = Offer | Decline | Entries | Ping | Pong | Cloned


class ProtocolMismatch(Rejected):
    def __init__(self) -> None:
        super().__init__(f"a protocol version other than {PROTOCOL}")


class _Versioned(msgspec.Struct):
    protocol: int


def check_protocol(opening: bytes) -> None:
    """Read the version alone, since the rest of another version's opening may look different."""
    if decode(opening, _Versioned).protocol != PROTOCOL:
        raise ProtocolMismatch


def in_batches(space: str, entries: list[Entry]) -> Iterator[Entries]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += len(entry.body) + len(entry.signature)
        if size >= _ENTRY_BATCH_BYTES:
            yield Entries(space, batch)
            batch, size = [], 0
    if batch:
        yield Entries(space, batch)
