"""Presence: what a client shows to a document's watchers on every device, and never stores."""

from typing import Any

import msgspec

from crdtd.space.notifications import Watcher
from crdtd.space.watchers import Watchers
from crdtd.sync.board import Board

_TOPIC = "presence\0"


class Shown(msgspec.Struct):
    watch: int
    doc: str
    device: str
    client: str
    value: Any


class Presence:
    def __init__(self, board: Board, watchers: Watchers) -> None:
        self._board = board
        self._watchers = watchers

    def post(self, doc: str, client: str, value: bytes | None) -> None:
        self._board.post(f"{_TOPIC}{doc}\0{client}", value)

    def heard(self, device: str, topic: str, body: bytes | None) -> None:
        if topic.startswith(_TOPIC):
            for watcher in self._watchers.of(topic.split("\0")[1]):
                _tell(watcher, device, topic, body)

    def greet(self, watcher: Watcher) -> None:
        """Show a new watcher who is there already."""
        scope = watcher.prefix if watcher.doc is None else f"{watcher.doc}\0"
        for device, topic, body in self._board.notices(_TOPIC + scope):
            _tell(watcher, device, topic, body)


def _tell(watcher: Watcher, device: str, topic: str, body: bytes | None) -> None:
    doc, _, client = topic.removeprefix(_TOPIC).partition("\0")
    try:
        value = None if body is None else msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError):
        return
    if client != watcher.sink.token:
        shown = Shown(watcher.id, watcher.label(doc), device, client, value)
        watcher.sink.notify_latest("presence", shown, (watcher.id, device, topic))
