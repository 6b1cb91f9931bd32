"""Shares a text buffer's selection as presence, and finds other people's in its text.

An offset means nothing on another device, so selections travel as anchors. The presence value is
`{"name": ..., "selection": [anchor, anchor]}`, with the caret last.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from crdtd.client.errors import DaemonUnreachable
from crdtd.client.live import Live
from crdtd.client.reply import Reply
from crdtd.client.results import Location, Presence
from crdtd.client.splices import Splice, shifted


class Cursor(NamedTuple):
    """Another editor's selection, from `start` to the caret `at`, which may come first."""

    name: str
    device: str
    start: int
    at: int


class _Shown(NamedTuple):
    name: str
    device: str
    anchors: tuple[str, str]


class Cursors:
    """It asks the daemon only while the buffer is in step, and one round at a time."""

    def __init__(self, live: Live, name: str | None, changed: Callable[[], None]) -> None:
        self.others: dict[Hashable, Cursor] = {}
        self._live = live
        self._requests = live.client.pipeline
        self._name = name
        self._changed = changed
        self._shown: dict[Hashable, _Shown] = {}
        self._unshared: tuple[int, int] | None = None
        self._sharing = self._locating = self._outdated = False

    def moved(self, selection: tuple[int, int]) -> None:
        if self._name is not None:
            self._unshared = selection
            self._share()

    def edited(self, splices: Sequence[Splice]) -> None:
        """Move the others at once. The daemon has the last word when the buffer settles."""
        for key, cursor in self.others.items():
            start, at = shifted(cursor.start, splices), shifted(cursor.at, splices)
            self.others[key] = cursor._replace(start=start, at=at)
        if self._unshared:
            self._unshared = (
                shifted(self._unshared[0], splices),
                shifted(self._unshared[1], splices),
            )
        self._outdated = True

    def saw(self, presence: Presence) -> None:
        key = presence.device, presence.client
        match presence.value:
            case {"name": str(name), "selection": [str(start), str(at)]}:
                self._shown[key] = _Shown(name, presence.device, (start, at))
                self._outdated = True
                self._locate()
            case _:
                self._shown.pop(key, None)
                if self.others.pop(key, None):
                    self._changed()

    def settled(self) -> None:
        self._share()
        self._locate()

    def withdraw(self) -> None:
        if self._name is not None:
            with suppress(DaemonUnreachable):  # a closed client's presence has ended already
                self._requests.presence(self._live.doc, None)

    def _may_ask(self) -> bool:
        return self._live.in_step and not self._live.closed

    def _share(self) -> None:
        if self._sharing or not self._unshared or not self._may_ask():
            return
        live, selection = self._live, dict.fromkeys(self._unshared)
        replies = [
            self._requests.anchor(live.doc, live.path, at, base=live.base) for at in selection
        ]
        replies[-1].on_done = partial(self._anchored, replies[0])
        self._sharing, self._unshared = True, None

    def _anchored(self, start: Reply[str], at: Reply[str]) -> None:
        self._sharing = False
        # A text that does not exist yet has no anchors. The first keystroke tries again.
        if not (start.error or at.error or self._live.closed):
            value = {"name": self._name, "selection": [start.result(), at.result()]}
            self._requests.presence(self._live.doc, value)
        self._share()

    def _locate(self) -> None:
        if self._locating or not (self._outdated and self._shown and self._may_ask()):
            return
        anchors = {anchor for shown in self._shown.values() for anchor in shown.anchors}
        replies = {anchor: self._requests.locate(self._live.doc, anchor) for anchor in anchors}
        [*replies.values()][-1].on_done = partial(self._located, replies)
        self._locating, self._outdated = True, False

    def _located(self, replies: dict[str, Reply[Location]], _: Reply[Any]) -> None:
        self._locating = False
        if self._may_ask():  # else the answers are about a text that the buffer does not show
            self._place({anchor: self._offset(reply) for anchor, reply in replies.items()})
        else:
            self._outdated = True
        self._locate()

    def _offset(self, reply: Reply[Location]) -> int | None:
        """Presence can overtake the keystroke that it points at, which will bring us back here."""
        if reply.error or reply.result()["path"] != self._live.path:
            return None
        return reply.result()["at"]

    def _place(self, offsets: dict[str, int | None]) -> None:
        before = dict(self.others)
        for key, shown in self._shown.items():
            start, at = map(offsets.get, shown.anchors)
            if start is not None and at is not None:
                self.others[key] = Cursor(shown.name, shown.device, start, at)
        if self.others != before:
            self._changed()
