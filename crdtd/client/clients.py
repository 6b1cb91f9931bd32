"""The blocking and the async client: two ways to wait for the same requests."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from crdtd.client.link import Link
from crdtd.client.reply import Reply
from crdtd.client.requests import Requests
from crdtd.client.results import Offsets
from crdtd.client.session import REPEATABLE
from crdtd.client.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")


class BaseClient:
    """What both clients share. A client belongs to one thread.

    `socket` defaults to the one that the `crdtd` command uses.
    `name` makes retries safe: writes are numbered, and resent after a lost connection. Only one
    running client may use a name.
    `reconnect` is how many seconds a request waits for a daemon that went away; watches wait for
    good. With 0, a lost connection closes the client.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        name: str | None = None,
        offsets: Offsets = "codepoints",
        reconnect: float = 30,
    ) -> None:
        self._link = Link(Path(socket) if socket else None, name, offsets, reconnect)
        self.name = name
        self.offsets = offsets
        self.pipeline = Requests(self._link)  # the same methods, returning a `Reply` at once

    @property
    def device(self) -> str:
        """The id of the daemon's device."""
        return self._link.session.device

    @property
    def connected(self) -> bool:
        return self._link.session.greeted

    def fileno(self) -> int:
        """A descriptor that is readable when `pump` has work. It survives reconnections."""
        return self._link.fileno()

    def pump(self) -> None:
        """Send, receive, redial and run callbacks, as far as possible without blocking."""
        self._link.pump()

    def close(self) -> None:
        """Disconnect now. Leaving a `with` block first waits for unanswered writes."""
        self._link.close()

    def _writes_answered(self) -> bool:
        unanswered = reversed(self._link.session.unanswered.values())
        return all(reply.method in REPEATABLE for reply in unanswered)


def _blocking(
    request: Callable[Concatenate[Requests, P], Reply[T]],
) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return request(self.pipeline, *args, **kwargs).result()

    functools.update_wrapper(method, request)
    return method


class Client(BaseClient):
    """Each method blocks until the daemon answers, or for `timeout` seconds at most."""

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        name: str | None = None,
        offsets: Offsets = "codepoints",
        reconnect: float = 30,
        timeout: float | None = None,
    ) -> None:
        super().__init__(socket, name=name, offsets=offsets, reconnect=reconnect)
        self._link.timeout = timeout
        try:
            self.run_until(lambda: self.connected)
        except BaseException:
            self.close()
            raise

    call = _blocking(Requests.call)
    get = _blocking(Requests.get)
    read = _blocking(Requests.read)
    apply = _blocking(Requests.apply)
    put = _blocking(Requests.put)
    delete = _blocking(Requests.delete)
    list = _blocking(Requests.list)
    watch = _blocking(Requests.watch)
    watch_prefix = _blocking(Requests.watch_prefix)
    conflicts = _blocking(Requests.conflicts)
    anchor = _blocking(Requests.anchor)
    locate = _blocking(Requests.locate)
    presence = _blocking(Requests.presence)
    history = _blocking(Requests.history)
    revert = _blocking(Requests.revert)
    wait = _blocking(Requests.wait)
    status = _blocking(Requests.status)

    def transaction(
        self, doc: str, *, base: str | None = None, parents: bool = False
    ) -> Transaction:
        return self.pipeline.transaction(doc, base=base, parents=parents)

    def run_until(self, ready: Callable[[], object], timeout: float | None = None) -> None:
        """Pump, running callbacks, until `ready()` is true."""
        self._link.block_until(ready, timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Block until every pipelined write is answered. Its `Reply` holds any error."""
        self.run_until(self._writes_answered, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self.flush()
        finally:
            self.close()


class AsyncClient(BaseClient, Requests):
    """For trio and asyncio. Await what a method returns; many tasks may share one client."""

    async def run_until(self, ready: Callable[[], object]) -> None:
        """Pump, running callbacks, until `ready()` is true."""
        await self._link.wait_until(ready)

    async def flush(self) -> None:
        """Wait until every write is answered. Its `Reply` holds any error."""
        await self.run_until(self._writes_answered)

    async def __aenter__(self) -> Self:
        try:
            await self.run_until(lambda: self.connected)
        except BaseException:
            self.close()
            raise
        return self

    async def __aexit__(self, failure: object, *_: Any) -> None:
        try:
            if not failure:
                await self.flush()
        finally:
            self.close()
