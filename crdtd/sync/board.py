"""Notices: presence and stability reports, which last only while their device is reachable.

Each notice carries the devices that relayed it and the shortest route wins, so it cannot circle,
and it is withdrawn when its last route goes.
"""

from collections.abc import Callable, Iterator

from crdtd.lattice.encoding import Malformed
from crdtd.sync.messages import Neighbours, Notice

Key = tuple[str, str]
"""A device and a topic."""

_MAX_HEARD = 100_000
_MAX_RELAYS = 32
_SHORT_ID = 10


class Feed:
    """What one neighbour has told us, and what we owe it."""

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.heard: dict[Key, Notice] = {}
        self.told: dict[Key, Notice] = {}
        self.owed: set[Key] = set()
        self.their_neighbours: set[str] = set()
        self.told_neighbours: list[str] = []
        self.owes_neighbours = True


class Board:
    def __init__(self, device: str) -> None:
        self._device = device
        self._feeds: list[Feed] = []
        self._best: dict[Key, Notice] = {}
        self.listeners: list[Callable[[str, str, bytes | None], None]] = []

    def notices(self, prefix: str) -> Iterator[tuple[str, str, bytes]]:
        for (origin, topic), notice in self._best.items():
            if topic.startswith(prefix) and notice.body is not None:
                yield origin, topic, notice.body

    def post(self, topic: str, body: bytes | None) -> None:
        notice = None if body is None else Notice(self._device, topic, [], body)
        self._set((self._device, topic), notice)

    def open(self, peer: str) -> Feed:
        self._feeds.append(feed := Feed(peer))
        feed.owed.update(self._best)
        for other in self._feeds:
            other.owes_neighbours = True
        return feed

    def close(self, feed: Feed) -> None:
        self._feeds.remove(feed)
        for key in feed.heard:
            self._choose(key)
        for other in self._feeds:
            other.owes_neighbours = True

    def receive(self, feed: Feed, message: Notice | Neighbours) -> None:
        if isinstance(message, Neighbours):
            feed.their_neighbours = set(message.devices)
            feed.owed.update(self._best)
            return
        key = message.origin, message.topic
        if message.body is None:
            feed.heard.pop(key, None)
        elif (message.relays or [message.origin])[-1] != feed.peer or len(feed.heard) > _MAX_HEARD:
            raise Malformed("a notice by another route, or too many")
        elif self._device not in (message.origin, *message.relays):
            feed.heard[key] = message
        self._choose(key)

    def _choose(self, key: Key) -> None:
        if key[0] != self._device:
            routes = [feed.heard[key] for feed in self._feeds if key in feed.heard]
            self._set(key, min(routes, key=lambda notice: len(notice.relays), default=None))

    def _set(self, key: Key, notice: Notice | None) -> None:
        old = self._best.pop(key, None)
        if notice:
            self._best[key] = notice
        for feed in self._feeds if notice != old else ():
            if notice or key in feed.told:
                feed.owed.add(key)
            else:
                feed.owed.discard(key)
        body = notice.body if notice else None
        if body != (old.body if old else None):
            for listener in self.listeners:
                listener(*key, body)

    def messages(self, feed: Feed) -> list[Notice | Neighbours]:
        messages: list[Notice | Neighbours] = []
        if feed.owes_neighbours:
            feed.owes_neighbours = False
            others = sorted({f.peer[:_SHORT_ID] for f in self._feeds if f.peer != feed.peer})
            if others != feed.told_neighbours:
                feed.told_neighbours = others
                messages.append(Neighbours(others))
        owed, feed.owed = feed.owed, set()
        for key in sorted(owed):
            notice = self._as_told_to(feed, self._best.get(key))
            if notice != feed.told.pop(key, None):
                messages.append(notice or Notice(*key, [], None))
            if notice:
                feed.told[key] = notice
        return messages

    def _as_told_to(self, feed: Feed, notice: Notice | None) -> Notice | None:
        if notice is None or notice.origin == self._device:
            return notice
        route = notice.origin, *notice.relays
        is_direct = notice.origin[:_SHORT_ID] in feed.their_neighbours
        if is_direct or feed.peer in route or len(route) > _MAX_RELAYS:
            return None
        return Notice(notice.origin, notice.topic, [*notice.relays, self._device], notice.body)
