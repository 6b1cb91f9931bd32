"""Sends on a socket without a task switch, and never buffers more than one batch."""

import socket
from collections.abc import Callable

import trio


class Outlet:
    """Pulls bytes from `produce` for as long as the non-blocking socket takes them.

    A stalled reader stops the pulling, so its backlog stays with the producer, which can merge it.
    """

    def __init__(self, sock: socket.socket, produce: Callable[[], bytes]) -> None:
        self._socket = sock
        self._produce = produce
        self._unsent = memoryview(b"")
        self._failure: Exception | None = None
        self._abandoned = False
        self._backlogged = trio.Event()
        self._drained = trio.Event()

    def flush(self) -> None:
        """Send one batch now if the socket has room. Never blocks or raises: `run` does both."""
        if self._abandoned:
            self._produce()
        elif not self._backlogged.is_set() and not self._send_batch():
            self._backlogged.set()

    def abandon(self) -> None:
        """Nobody listens any more: from now on, drop whatever is produced."""
        self._abandoned = True
        self._backlogged = trio.Event()
        self._drained.set()

    async def drained(self) -> None:
        """Wait until everything produced so far is with the kernel."""
        while self._backlogged.is_set():
            await self._drained.wait()

    async def run(self) -> None:
        """Finish what `flush` could not. Raises whatever sending or producing raised."""
        while True:
            await self._backlogged.wait()
            while self._failure is None:
                await trio.lowlevel.wait_writable(self._socket)
                if self._send_batch():
                    break
            else:
                raise self._failure
            self._backlogged = trio.Event()
            self._drained.set()
            self._drained = trio.Event()

    def _send_batch(self) -> bool:
        """Return whether nothing is left to send."""
        try:
            if unsent := self._unsent or memoryview(self._produce()):
                self._unsent = unsent
                self._unsent = unsent[self._socket.send(unsent) :] or memoryview(self._produce())
        except BlockingIOError:
            pass
        except Exception as failure:
            self._failure = failure
            return False
        return not self._unsent
