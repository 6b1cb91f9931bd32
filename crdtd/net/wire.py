"""One TLS connection that carries frames.

TLS runs on memory buffers, so that sealing and sending need no task switch, and so that a dialler
sees who answered before its own certificate leaves.
"""

import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import trio

from crdtd.net import frames
from crdtd.net.addresses import Address
from crdtd.net.messages import Message
from crdtd.trust.encoding import Rejected, decode, encode
from crdtd.trust.identity import device_id

# The kernel finds a dead path within four seconds, at no cost to an idle process.
_SOCKET_OPTIONS = (
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1),
    (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 4000),
)
_TLS_RECORD_BYTES = 16384
# Shared by all connections: each empties it before the next task runs.
_scratch = memoryview(bytearray(256 << 10))


@dataclass
class Traffic:
    sent: int = 0
    received: int = 0


class Wire:
    """Owns the socket. Network and TLS failures are OSError; bad frames are Rejected."""

    def __init__(self, sock: socket.socket, address: Address, context: ssl.SSLContext) -> None:
        self.socket = sock
        self.address = address
        self.local_ip = Address.of_socket(sock.getsockname()).host.partition("%")[0]
        self.dialled = context.protocol == ssl.PROTOCOL_TLS_CLIENT
        self.traffic = Traffic()
        self.frames = frames.FrameReader()
        self.certificate = b""
        self.device = ""  # stays empty for a guest
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=not self.dialled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    async def handshake(self) -> None:
        """Learn who is at the other end. A dialler's last flight waits for its first message."""
        self.socket.setblocking(False)
        for option in _SOCKET_OPTIONS:
            self.socket.setsockopt(*option)
        while not self._advance_handshake():
            await self._send_all(self.seal(b""))
            await self._fill()
        if certificate := self._tls.getpeercert(binary_form=True):
            self.certificate, self.device = certificate, device_id(certificate)
        self._decrypt()

    def seal(self, plain: bytes | memoryview) -> bytes:
        """Encrypt. The caller must send the result, in order."""
        if plain:
            self._tls.write(plain)
        sealed = self._outgoing.read()
        self.traffic.sent += len(sealed)
        return sealed

    async def read(self) -> None:
        """Wait for more bytes, and pass all that have come to `frames`."""
        await self._fill()
        self._decrypt()

    async def send(self, *messages: Message) -> None:
        payloads = map(encode, messages)
        await self._send_all(self.seal(b"".join(frames.pack(frames.CONTROL, payloads))))

    async def receive_payload(self, limit: int = frames.GUEST_LIMIT) -> bytes:
        while (taken := self.frames.take(lambda _: limit)) is None:
            await self.read()
        channel, payloads = taken
        if channel != frames.CONTROL:
            raise Rejected("data before a hello")
        return payloads[0]

    async def receive(self, shape: Any, limit: int = frames.GUEST_LIMIT) -> Any:
        return decode(await self.receive_payload(limit), shape)

    def _advance_handshake(self) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        except ssl.SSLError:
            # The alert tells a member whom we have not heard of to introduce itself.
            with suppress(OSError):
                self.socket.send(self._outgoing.read())
            raise
        return True

    async def _fill(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self.socket)
            try:
                count = self.socket.recv_into(_scratch)
            except BlockingIOError:
                continue
            if not count:
                raise ConnectionResetError("the other side closed the connection")
            self.traffic.received += count
            self._incoming.write(_scratch[:count])
            return

    def _decrypt(self) -> None:
        try:
            while self._incoming.pending:
                if not (plain := self._tls.read(_TLS_RECORD_BYTES)):
                    raise ConnectionResetError("the other side closed the connection")
                self.frames.feed(plain)
        except ssl.SSLWantReadError:
            pass

    async def _send_all(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self.socket.send(unsent) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self.socket)
