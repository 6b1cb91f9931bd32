"""A subscription that outlives connections."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from crdtd.client.patch import apply_patch
from crdtd.client.results import Change, Presence
from crdtd.errors import CrdtdError

if TYPE_CHECKING:
    from crdtd.client.session import Session


class Watch:
    """Changes to a document, or to every document with a prefix.

    Take them with `for`, `async for` or `next()`, or set `on_change`. `value`, `exists`,
    `version`, `seq` and `conflicts` describe the state after the last change taken.
    """

    def __init__(
        self,
        session: "Session",
        params: dict[str, Any],
        *,
        track: bool,
        on_change: Callable[[Change], object] | None,
        on_presence: Callable[[Presence], object] | None,
    ) -> None:
        self.value: Any = None
        self.exists = False
        self.version: str = params.get("since", "")
        self.seq = 0
        self.conflicts = 0
        self.others: dict[tuple[str, str, Any], Presence] = {}  # by doc, device and client
        self.on_change = on_change
        self.on_presence = on_presence
        self.closed = False
        self.error: CrdtdError | None = None  # why the daemon would not resume it
        self.id: Any = None  # its name on the current connection
        self._session = session
        self._params = params
        self._track = track
        self._opened = False
        self._received = self.version  # where to resume; ahead of `version` by what is queued
        self._changes: deque[Change] = deque()

    def next(self, timeout: float | None = None) -> Change:
        """Block for the next change. Raises `Timeout`, or StopIteration once closed."""
        self._session.waiter.block_until(self._ready, timeout)
        return self._take(StopIteration)

    def close(self) -> None:
        self._changes.clear()
        self._session.unwatch(self)
        self._session.waiter.wake()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Change:
        return self.next()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        await self._session.waiter.wait_until(self._ready)
        return self._take(StopAsyncIteration)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ready(self) -> bool:
        return self.closed or bool(self._changes)

    def _take(self, stop: type[Exception]) -> Change:
        if not self._changes:
            raise self.error or stop()
        change = self._changes.popleft()
        if self._track:
            self.value = apply_patch(self.value, change.ops, self._session.offsets)
        self.exists = not change.deleted
        self.version = change.version
        self.seq = change.seq or self.seq
        self.conflicts = change.conflicts
        return change

    def _deliver(self) -> None:
        if self.on_change and self._changes:
            self.on_change(self._take(StopIteration))

    # The session calls the rest.

    def request(self) -> dict[str, Any]:
        """The parameters that open this watch, from where it stopped or afresh."""
        params = {key: value for key, value in self._params.items() if key != "since"}
        return params | {"since": self._received} if self._received else params

    def opened(self, result: dict[str, Any], since: str | None) -> None:
        self.id = result["watch"]
        resumed = result["version"] == since and "value" not in result
        if not resumed and (self._opened or since):
            self.changed(self._reset(result))
        elif not self._opened:
            self.value = result.get("value")
            self.exists = result.get("exists", False)
            self.seq = result["seq"]
            self.conflicts = result.get("conflicts", 0)
            self.version = self._received = result["version"]
        self._opened = True

    def _reset(self, result: dict[str, Any]) -> Change:
        if "doc" not in self._params:
            return Change("", [], result["version"], reset=True)
        return Change(
            self._params["doc"],
            [{"op": "replace", "path": "", "value": result["value"]}],
            result["version"],
            seq=result.get("seq"),
            conflicts=result.get("conflicts", 0),
            deleted=not result["exists"],
            reset=True,
        )

    def changed(self, change: Change) -> None:
        self._received = "" if change.more else change.version
        self._changes.append(change)
        if self.on_change:
            self._session.callbacks.append(self._deliver)

    def saw(self, presence: Presence) -> None:
        key = (presence.doc, presence.device, presence.client)
        if presence.value is None:
            self.others.pop(key, None)
        else:
            self.others[key] = presence
        if on_presence := self.on_presence:
            self._session.callbacks.append(lambda: on_presence(presence))

    def interrupted(self) -> None:
        """Nobody will tell us who leaves while we are cut off, so everyone has left."""
        self.id = None
        for other in list(self.others.values()):
            self.saw(Presence(other.doc, other.device, other.client))
