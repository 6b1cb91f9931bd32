"""Dials every wanted address at once, each with its own backoff, so a dead one delays no other."""

import math
import random
import socket
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from crdtd.net.addresses import Address
from crdtd.net.wire import Wire

_FIRST_DELAY_SECONDS = 0.05
# Nothing tells a host that two networks were joined, so only trying again can find out.
_LONGEST_DELAY_SECONDS = 3.0
_CONNECT_SECONDS = 2.8
_RESOLVE_SECONDS = 15.0
_HANDSHAKE_SECONDS = 10.0
_HEAD_START_SECONDS = 0.02
_MAX_CONNECTING = 128


async def connect(address: Address, context: ssl.SSLContext) -> Wire:
    """Return a wire that knows who answered. Raises OSError."""
    seconds = _CONNECT_SECONDS if address.is_numeric else _RESOLVE_SECONDS
    try:
        with trio.fail_after(seconds):
            stream = await trio.open_tcp_stream(*address, happy_eyeballs_delay=0.05)
    except trio.TooSlowError:
        raise TimeoutError("no answer") from None
    except (OSError, ValueError) as error:
        raise _first_cause(error) from None
    wire = Wire(socket.socket(fileno=stream.socket.detach()), address, context)
    try:
        with trio.move_on_after(_HANDSHAKE_SECONDS):
            await wire.handshake()
            return wire
        raise ConnectionAbortedError("it accepts connections but says nothing")
    except BaseException:
        wire.socket.close()
        raise


def _first_cause(error: Exception) -> OSError:
    if isinstance(error.__cause__, ExceptionGroup):
        return _first_cause(error.__cause__.exceptions[0])
    return error if isinstance(error, OSError) else socket.gaierror("not a host name")


@dataclass
class _Backoff:
    due: float
    delay: float = _FIRST_DELAY_SECONDS


class Dialer:
    """`wanted` lists groups of addresses, best first. `attempt` dials one, and must not raise."""

    def __init__(
        self,
        wanted: Callable[[], list[list[Address]]],
        attempt: Callable[[Address], Awaitable[None]],
    ) -> None:
        self._wanted = wanted
        self._attempt = attempt
        self._backoffs: dict[Address, _Backoff] = {}
        self._busy: set[Address] = set()
        self._changed = trio.Event()

    def reconsider(self) -> None:
        self._changed.set()

    def hurry(self) -> None:
        """Forget all backoff: the network is not what it was."""
        self._backoffs.clear()
        self._changed.set()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                self._changed = trio.Event()
                with trio.move_on_at(self._start_due(nursery)):
                    await self._changed.wait()

    def _start_due(self, nursery: trio.Nursery) -> float:
        """Return when the next attempt is due."""
        now = trio.current_time()
        wanted = {
            address: self._backoffs.get(address) or _Backoff(now + rank * _HEAD_START_SECONDS)
            for group in self._wanted()
            for rank, address in enumerate(group)
        }
        # A backoff outlives a short connection, or a peer that hangs up at once would spin us.
        recent = {a: b for a, b in self._backoffs.items() if b.due + _LONGEST_DELAY_SECONDS > now}
        self._backoffs = recent | wanted
        next_due = math.inf
        for address, backoff in sorted(wanted.items(), key=lambda item: item[1].due):
            if address in self._busy or len(self._busy) >= _MAX_CONNECTING:
                continue
            if backoff.due > now:
                next_due = min(next_due, backoff.due)
                continue
            backoff.due = now + backoff.delay * random.uniform(0.7, 1.0)
            backoff.delay = min(backoff.delay * 2, _LONGEST_DELAY_SECONDS)
            self._busy.add(address)
            nursery.start_soon(self._dial, address)
        return next_due

    async def _dial(self, address: Address) -> None:
        await self._attempt(address)
        self._busy.remove(address)
        self._changed.set()
