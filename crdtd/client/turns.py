"""Waiting on a link from trio or asyncio.

There is no background task, so errors reach the caller unwrapped and nothing outlives it. Of the
tasks that wait, one watches the descriptor and pumps; the others look again after each pump.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio
import anyio.lowlevel

if TYPE_CHECKING:
    from crdtd.client.link import Link


class Turns:
    def __init__(self, link: "Link") -> None:
        self._link = link
        self._polling: anyio.CancelScope | None = None
        self._pumped: anyio.Event | None = None

    async def wait_until(self, ready: Callable[[], object]) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        if not ready():
            self._link.pump()
            await anyio.lowlevel.checkpoint()  # a busy daemon must not starve other tasks
        while not ready():
            self._link.check_open()
            if self._polling:
                self._pumped = self._pumped or anyio.Event()
                await self._pumped.wait()
            else:
                await self._poll()

    def progress(self) -> None:
        """Wake every waiter: whoever pumped may have read what they wait for."""
        if self._polling:
            self._polling.cancel()
        if self._pumped:
            self._pumped.set()
            self._pumped = None

    def closing(self) -> None:
        if self._polling:
            anyio.notify_closing(self._link.fileno())
        self.progress()

    async def _poll(self) -> None:
        try:
            with anyio.CancelScope() as self._polling:
                await anyio.wait_readable(self._link.fileno())
        except anyio.ClosedResourceError:
            return
        finally:
            self._polling = None
            self.progress()  # if we were cancelled, another task takes over
        self._link.pump()
