"""What two members say about one space. Each message is a CBOR array that starts with its tag."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from crdtd.lattice import encoding
from crdtd.lattice.context import Head
from crdtd.lattice.facts import Counter

_COMPRESSIBLE = range(400, 8 << 20)
"""Larger messages go as they are, so that no small one can claim much memory."""
Name = Annotated[str, Meta(max_length=128)]


class PeerError(Exception):
    """The peer broke the protocol. Close its connection."""


class _Message(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    pass


class Progress(_Message, tag=0):
    """The heads that reached our disk since we last told you; all of them, the first time."""

    heads: list[Head]


class Pull(_Message, tag=1):
    """Send what I lack, then `Done`; or an `Offer`."""

    resend: bool
    """I dropped some deltas that you sent, so go by my `Progress` alone."""
    landmarks: tuple[tuple[int, Counter], ...] = ()
    """Where my last landmark is, for each replica in which we differ."""


class Deltas(_Message, tag=2):
    encoded: list[bytes]


class Done(_Message, tag=3):
    pass


class Offer(_Message, tag=4):
    """Pages will serve you better than the log: here is a snapshot to repair against."""

    root: bytes
    root_page: bytes
    context: bytes
    landmarks: bytes = b""


class Want(_Message, tag=5):
    """For each branch page, a bit for each child to send. An empty list ends the repair."""

    children: list[tuple[bytes, Annotated[int, Meta(ge=1)]]]


class PageData(_Message, tag=6):
    """The next wanted pages, compressed."""

    pages: list[bytes]


class Probe(_Message, tag=7):
    """If your context has this fingerprint, your root must be this one."""

    fingerprint: bytes
    root: bytes


class Ask(_Message, tag=8):
    """Send `Progress`, then `Answer`."""

    number: int


class Answer(_Message, tag=9):
    number: int


class Notice(_Message, tag=10):
    """Something that a device says for as long as it is reachable. Never stored."""

    origin: Name
    topic: Annotated[str, Meta(max_length=2048)]
    relays: Annotated[list[Name], Meta(max_length=64)]
    body: bytes | None
    """None withdraws it."""


class Neighbours(_Message, tag=11):
    """The starts of the ids of those who tell me their own notices."""

    devices: list[Name]


class Compressed(_Message, tag=12):
    message: bytes


class Fork(_Message, tag=13):
    """We hold different histories of this replica, and exchange nothing more."""

    replica: int
    trail: list[tuple[int, int, int]]
    """Steps that ours took, which show where the two parted."""


Message = (
    Progress
    | Pull
    | Deltas
    | Done
    | Offer
    | Want
    | PageData
    | Probe
    | Ask
    | Answer
    | Notice
    | Neighbours
    | Fork
)
_ANY_MESSAGE = Message | Compressed


def encode(message: _Message) -> bytes:
    plain = encoding.encode((message.__struct_config__.tag, *msgspec.structs.astuple(message)))
    if len(plain) not in _COMPRESSIBLE or type(message) in (PageData, Offer, Want, Compressed):
        return plain
    return encode(Compressed(encoding.compress(plain)))


def decode(data: bytes) -> Message:
    """Raises `Malformed`."""
    message: Any = encoding.decode(data, _ANY_MESSAGE)
    if type(message) is Compressed:
        message = encoding.decode(encoding.decompress(message.message, _COMPRESSIBLE.stop), Message)
    return message  # type: ignore[no-any-return]
