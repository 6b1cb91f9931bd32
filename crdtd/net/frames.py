"""Frames: a 32-bit length, a 16-bit channel and a payload. Channel 0 carries control messages."""

import struct
from collections.abc import Callable, Iterable

from crdtd.trust.encoding import Rejected

CONTROL = 0
LAST_CHANNEL = 0xFFFF
GUEST_LIMIT = 64 << 10
CONTROL_LIMIT = 1 << 20
CHANNEL_LIMIT = 1 << 30

_HEADER = struct.Struct(">IH")


def pack(channel: int, payloads: Iterable[bytes]) -> list[bytes]:
    return [part for data in payloads for part in (_HEADER.pack(len(data), channel), data)]


class FrameReader:
    """Cuts a byte stream into frames. It holds only what has arrived, whatever a header claims."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def is_midway(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self, limit: Callable[[int], int]) -> tuple[int, list[bytes]] | None:
        """Return the next control frame, or the next run of frames on one channel."""
        payloads: list[bytes] = []
        run_channel = offset = 0
        with memoryview(self._buffer) as view:
            while offset + _HEADER.size <= len(view):
                length, channel = _HEADER.unpack_from(view, offset)
                if payloads and (channel != run_channel or channel == CONTROL):
                    break
                if length > GUEST_LIMIT and length > limit(channel):
                    raise Rejected("a frame that is too large")
                end = offset + _HEADER.size + length
                if end > len(view):
                    break
                payloads.append(bytes(view[end - length : end]))
                run_channel, offset = channel, end
        del self._buffer[:offset]
        return (run_channel, payloads) if payloads else None
