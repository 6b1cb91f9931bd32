"""Deltas that have arrived, and may still wait for those they depend on."""

from collections import deque
from collections.abc import Iterator

from crdtd.lattice.context import Context
from crdtd.lattice.delta import Delta
from crdtd.replica.replica import Replica

_MAX_BYTES = 32 << 20


class Inbox:
    def __init__(self) -> None:
        self._waiting: dict[int, deque[Delta]] = {}
        self._bytes = 0
        self.dropped = False
        self.forked = 0
        """A replica whose next delta does not follow from what we hold of it."""

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, delta: Delta) -> None:
        header = delta.header
        waiting = self._waiting.setdefault(header.replica, deque())
        while waiting and waiting[-1].header.previous >= header.previous:
            self._bytes -= len(waiting.pop().encoded)  # it is being sent again
        waiting.append(delta)
        self._bytes += len(delta.encoded)

    def reach(self, author: int, counter: int) -> int:
        """Return how far the waiting deltas would take a replica from a counter."""
        waiting = self._waiting.get(author)
        # Those that were under way when others were dropped lead nowhere.
        return waiting[-1].header.last if waiting and waiting[0].header.previous <= counter else 0

    def clear(self) -> None:
        self._waiting, self._bytes, self.dropped = {}, 0, True

    def deliver(self, replica: Replica) -> bool:
        """Apply every delta that is ready, in causal order. Returns whether there was any."""
        start = number = replica.number - 1
        while number != replica.number and self._waiting:
            number = replica.number
            for author in list(self._waiting):
                replica.apply(self._ready(author, replica.context))
        if self._bytes > _MAX_BYTES:
            self.clear()
        return replica.number > start + 1

    def _ready(self, author: int, context: Context) -> Iterator[Delta]:
        """Yield an author's deltas for as long as the context, advancing meanwhile, allows."""
        waiting = self._waiting[author]
        while waiting:
            delta = waiting[0]
            if delta.contradicts(context):
                self.forked = author
                return
            ready = delta.is_ready_for(context)
            if not ready and not delta.is_seen_by(context.vector):
                return
            self._bytes -= len(waiting.popleft().encoded)
            if ready:
                yield delta
        del self._waiting[author]
