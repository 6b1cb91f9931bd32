"""The daemon's side of a mirror, over one connection.

A save is noted before it is sent, with its number. Whenever the mirror or the daemon dies, the
next connection learns whether it was applied, so it is neither lost nor merged twice.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import msgspec

from crdtd.client import Change, Client, Conflict, DaemonUnreachable, Watch
from crdtd.diffing import text_edits
from crdtd.errors import CrdtdError, NotFound, StaleBase, WrongType
from crdtd.mirror.state import Content, Record, State

LONG_TEXT = 50_000
MAX_FOLLOWED = 4


class Document(Content):
    def __init__(self, value: Any, version: str) -> None:
        super().__init__(value)
        self.version = version


class Outgoing(msgspec.Struct):
    """A numbered write, and the record that holds once it is applied."""

    name: str
    record: Record
    method: str
    params: dict[str, Any]


class Documents:
    """A document's `name` here is what follows `prefix`."""

    def __init__(self, client: Client, state: State, space: str, prefix: str) -> None:
        self._client = client
        self._state = state
        self._space = space
        self._prefix = prefix
        self._seq: int = client.call("hello", client=f"mirror-{state.id}")["seq"]
        self._followed: dict[str, Watch] = {}

    def check_store(self) -> None:
        """Notice a store that was wiped, replaced or rolled back: what it lacks was not deleted."""
        foreign, version, window = self.store_is_foreign(), self._version(), self._window()
        with self._state.transaction():
            for name in self._state.names() if foreign else ():
                if record := self._state.record(name):
                    self._state.save(name, msgspec.structs.replace(record, foreign=True))
            self._state.set("version", version)
            self._state.set("window", window)

    def _window(self) -> float | None:
        """Return for how many seconds deleted text may be kept, if the space has no history."""
        spaces = self._client.call("space.list")["spaces"]
        ours = (space for space in spaces if self._space in (space["name"], space["id"]))
        return next((space["base_window"] for space in ours if not space["history"]), None)

    def store_is_foreign(self) -> bool:
        """Is the last version that we saw one that this store never gave?"""
        self._version()  # raises if the space itself is gone
        try:
            with contextlib.suppress(NotFound):
                self._client.get(self.full_name(".probe"), at=self._state.setting("version"))
        except StaleBase as error:
            return bool(error.details.get("unknown"))
        return False

    def resume(self) -> None:
        """Finish a put that was cut short, by a lost connection or by our own full disk."""
        if noted := self._state.setting("outgoing"):
            try:
                self._send(msgspec.convert(noted, Outgoing))
            except DaemonUnreachable:
                raise
            except CrdtdError:
                pass  # the file still differs from its record, so it is sent afresh

    def watch(self, on_change: Callable[[str], object], *, everything: bool) -> None:
        def changed(change: Change) -> None:
            on_change(self._name(change.doc))

        if everything:
            self._client.watch_prefix(self._prefix, space=self._space, on_change=changed)
        else:
            self._client.watch(self.full_name(""), track=False, on_change=changed)

    def names(self) -> list[str]:
        listing = self._client.list(self._prefix, space=self._space)
        return [self._name(entry["doc"]) for entry in listing["docs"]]

    def read(self, name: str) -> Document | None:
        followed = self._followed.get(name)
        if followed and self._version() == followed.version and followed.exists:
            return Document(followed.value, followed.version)
        try:
            found = self._client.read(self.full_name(name))
        except NotFound:
            return None
        if not followed and isinstance(found["value"], str) and len(found["value"]) > LONG_TEXT:
            self._follow(name)
        return Document(found["value"], found["version"])

    def conflicts(self, name: str) -> list[Conflict]:
        return self._client.conflicts(self.full_name(name))

    def resolve(self, name: str, keep: str, base: str) -> None:
        ops = [{"op": "resolve", "path": "", "keep": keep}]
        self._client.call("apply", doc=self.full_name(name), ops=ops, base=base)

    def delete(self, name: str, base: str) -> None:
        with contextlib.suppress(NotFound):
            self._client.delete(self.full_name(name), base=base)

    def put(
        self, name: str, record: Record, saved: Content, value: Any, **params: str | None
    ) -> None:
        """Put `value`, which is or includes the file's `saved` content, then store `record`."""
        self._write(name, record, saved, "put", {**params, "value": value})

    def change(self, name: str, record: Record, saved: Content, document: Document) -> None:
        """Like `put` over `document`. Of a long text, only the edits are sent."""
        old, new = document.value, saved.value
        if isinstance(old, str) and isinstance(new, str) and len(old) > LONG_TEXT:
            ops = [
                {"op": "splice", "path": "", "at": a, "delete": b - a, "insert": new[c:d]}
                for a, b, c, d in reversed(text_edits(old, new))
            ]
            with contextlib.suppress(WrongType):  # it is a plain string
                self._write(name, record, saved, "apply", {"ops": ops, "base": document.version})
                return
        self.put(name, record, saved, new, base=document.version)

    def full_name(self, name: str) -> str:
        return f"{self._space}:{self._prefix}{name}"

    def _name(self, doc: str) -> str:
        return doc.removeprefix(f"{self._space}:").removeprefix(self._prefix)

    def _version(self) -> str:
        return self._client.list(self._prefix, space=self._space, limit=1)["version"]

    def _follow(self, name: str) -> None:
        """Keep a copy current from its notifications, which is far quicker than reading it."""
        if len(self._followed) == MAX_FOLLOWED:
            self._followed.pop(next(iter(self._followed))).close()
        self._followed[name] = self._client.watch(self.full_name(name), on_change=lambda _: None)

    def _write(
        self, name: str, record: Record, saved: Content, method: str, params: dict[str, Any]
    ) -> None:
        params |= {"doc": self.full_name(name), "seq": self._seq + 1}
        outgoing = Outgoing(name, record, method, params)
        with self._state.transaction():
            self._state.add_content(name, saved)
            self._state.set("outgoing", outgoing)
        self._send(outgoing)

    def _send(self, outgoing: Outgoing) -> None:
        try:  # the daemon acknowledges a repeated seq without applying it again
            version = self._client.call(outgoing.method, **outgoing.params)["version"]
        except DaemonUnreachable:
            raise
        except CrdtdError:
            with self._state.transaction():
                self._state.set("outgoing", None)
            raise
        self._seq = max(self._seq, outgoing.params["seq"])
        with self._state.transaction():
            self._state.save(outgoing.name, outgoing.record)
            self._state.set("version", version)
            self._state.set("outgoing", None)
