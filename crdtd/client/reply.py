"""The answer to a request, before and after it arrives."""

from collections.abc import Awaitable, Callable, Generator
from typing import Any, Generic, Protocol, TypeVar

from crdtd.errors import CrdtdError

T = TypeVar("T")


class Waiter(Protocol):
    """Whatever moves the bytes: replies and watches wait through it."""

    def block_until(self, ready: Callable[[], object], timeout: float | None = None) -> None: ...
    def wait_until(self, ready: Callable[[], object]) -> Awaitable[None]: ...
    def wake(self) -> None: ...


class Reply(Generic[T]):
    """A request on its way. Call `result()`, await it, or set `on_done`."""

    __slots__ = (
        "_waiter",
        "done",
        "error",
        "method",
        "on_done",
        "params",
        "raw",
        "repeated",
        "sent",
        "seq",
        "settle",
        "unwrap",
    )

    def __init__(self, waiter: Waiter, method: str, params: bytes) -> None:
        self._waiter = waiter
        self.method = method
        self.params = params
        self.sent = False
        self.done = False
        self.seq: int | None = None  # the number of a named client's write
        self.repeated = False  # its first answer was lost, so its version may be a later one
        self.raw: Any = None
        self.error: CrdtdError | None = None
        self.on_done: Callable[[Reply[T]], object] | None = None
        self.unwrap: Callable[[Any], T] | None = None  # turns `raw` into the result
        self.settle: Callable[[Reply[T]], None] | None = None  # the session's own follow-up

    def result(self, timeout: float | None = None) -> T:
        """Block until the answer comes. After `Timeout` the request is still on its way."""
        if not self.done:
            self._waiter.block_until(lambda: self.done, timeout)
        if self.error:
            raise self.error
        value: T = self.unwrap(self.raw) if self.unwrap else self.raw
        return value

    def __await__(self) -> Generator[Any, None, T]:
        """Cancelling stops the wait, not the request."""
        yield from self._waiter.wait_until(lambda: self.done).__await__()
        return self.result()
