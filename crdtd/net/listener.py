"""The TCP port, and the limits on connections that have not yet shown a member's certificate."""

import errno
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from crdtd.errors import Invalid
from crdtd.net.addresses import DEFAULT_PORT, Address

MAX_STRANGERS = 128
STRANGER_SECONDS = 15.0
PAIRING_SECONDS = 60.0


def listen(address: Address | None) -> socket.socket:
    """With no address, listen everywhere on the default port, or on a free one if that is taken."""
    try:
        if address is not None:
            return bind(address)
        try:
            return bind(Address("", DEFAULT_PORT))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return bind(Address("", 0))
    except (OSError, UnicodeError) as error:
        raise Invalid(
            f"Cannot listen on {address or 'any address'}: {error}. Choose another address or port."
        ) from error


def bind(address: Address) -> socket.socket:
    host = address.host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    family, *_, name = socket.getaddrinfo(host, address.port, type=socket.SOCK_STREAM)[0]
    sock = socket.create_server(name, family=family, backlog=1024, dualstack_ipv6=host == "::")
    sock.setblocking(False)
    return sock


async def accept_forever(
    listener: socket.socket, handle: Callable[[socket.socket, Address], Awaitable[None]]
) -> None:
    """`handle` closes the socket, and must not raise."""
    async with trio.open_nursery() as nursery:
        while True:
            await trio.lowlevel.wait_readable(listener)
            try:
                sock, name = listener.accept()
            except OSError:  # gone already, or we are out of descriptors for now
                await trio.sleep(0.05)
            else:
                nursery.start_soon(handle, sock, Address.of_socket(name))


class Lobby:
    """Where connections wait until they are trusted.

    When it is full, the host with the most connections loses its oldest. So a noisy stranger
    pushes out only itself.
    """

    def __init__(self) -> None:
        self._waiting: defaultdict[str, list[trio.CancelScope]] = defaultdict(list)

    @contextmanager
    def stay(self, host: str) -> Iterator[trio.CancelScope]:
        """Cancel the block, silently, when its time is up or its place is needed."""
        if sum(map(len, self._waiting.values())) >= MAX_STRANGERS:
            max(self._waiting.values(), key=len).pop(0).cancel()
        with trio.move_on_after(STRANGER_SECONDS) as scope:
            self._waiting[host].append(scope)
            try:
                yield scope
            finally:
                if scope in self._waiting[host]:
                    self._waiting[host].remove(scope)
                if not self._waiting[host]:
                    del self._waiting[host]


class Strikes:
    """Counts failures by host, so that a stranger cannot make us do costly work without end."""

    _ALLOWED = 20
    _FORGIVEN_AFTER_SECONDS = 3.0
    _MAX_HOSTS = 4096

    def __init__(self) -> None:
        self._clear_at: dict[str, float] = {}

    def bars(self, host: str) -> bool:
        owed = self._clear_at.get(host, 0.0) - trio.current_time()
        return owed > (self._ALLOWED - 1) * self._FORGIVEN_AFTER_SECONDS

    def add(self, host: str) -> None:
        start = max(self._clear_at.pop(host, 0.0), trio.current_time())
        self._clear_at[host] = start + self._FORGIVEN_AFTER_SECONDS
        if len(self._clear_at) > self._MAX_HOSTS:
            del self._clear_at[next(iter(self._clear_at))]
