"""The daemon's side of a mirror, over one connection.

A save is noted before it is sent, with its number. Whenever the mirror or the daemon dies, the
next connection learns whether it was applied, so it is neither lost nor merged twice.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import msgspec

from crdtd.client import Change, Client, Conflict, CrdtdError, DaemonUnreachable, NotFound
from crdtd.errors import StaleBase
from crdtd.mirror.state import Content, Record, State


class Document(Content):
    def __init__(self, value: Any, version: str) -> None:
        super().__init__(value)
        self.version = version


class Outgoing(msgspec.Struct):
    """A put, and the record that holds once it is applied."""

    name: str
    record: Record
    seq: int
    base: str | None
    type: str | None
    value: Any  # only if it is not the record's newest snapshot, to store it once
    merged: bool


class Documents:
    """A document's `name` here is what follows `prefix`."""

    def __init__(self, client: Client, state: State, space: str, prefix: str) -> None:
        self._client = client
        self._state = state
        self._space = space
        self._prefix = prefix
        self._seq: int = client.call("hello", client=f"mirror-{state.id}")["seq"]

    def check_store(self) -> None:
        """Notice a store that was wiped, replaced or rolled back: what it lacks was not deleted."""
        last_seen = self._state.setting("version")
        foreign = last_seen and not self._knows(last_seen)
        version = self._client.list(self._prefix, space=self._space, limit=1)["version"]
        with self._state.transaction():
            for name in self._state.names() if foreign else ():
                if record := self._state.record(name):
                    self._state.save(name, msgspec.structs.replace(record, foreign=True))
            self._state.set("version", version)

    def resume(self) -> None:
        """Finish a put that was cut short, by a lost connection or by our own full disk."""
        if noted := self._state.setting("outgoing"):
            outgoing = msgspec.convert(noted, Outgoing)
            snapshot = outgoing.record.snapshots[-1]
            value = (
                outgoing.value if outgoing.merged else self._state.value(outgoing.name, snapshot)
            )
            try:
                self._send(outgoing, value)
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
        try:
            found = self._client.read(self.full_name(name))
        except NotFound:
            return None
        return Document(found["value"], found["version"])

    def conflicts(self, name: str) -> list[Conflict]:
        return self._client.conflicts(self.full_name(name))

    def delete(self, name: str, base: str) -> None:
        with contextlib.suppress(NotFound):
            self._client.delete(self.full_name(name), base=base)

    def put(
        self,
        name: str,
        record: Record,
        saved: Content,
        *,
        base: str | None,
        type: str | None = None,
        merged: Content | None = None,
    ) -> None:
        """Send a file's content, or what it was `merged` into, and then store `record`."""
        extra = merged.value if merged else None
        outgoing = Outgoing(name, record, self._seq + 1, base, type, extra, bool(merged))
        with self._state.transaction():
            self._state.add_content(name, saved)
            self._state.set("outgoing", outgoing)
        self._send(outgoing, (merged or saved).value)

    def full_name(self, name: str) -> str:
        return f"{self._space}:{self._prefix}{name}"

    def _knows(self, version: str) -> bool:
        try:
            self._client.get(self.full_name(".probe"), at=version)
        except NotFound:
            return True
        except StaleBase as error:
            return not error.details.get("unknown")
        return True

    def _name(self, doc: str) -> str:
        return doc.removeprefix(f"{self._space}:").removeprefix(self._prefix)

    def _send(self, outgoing: Outgoing, value: Any) -> None:
        doc = self.full_name(outgoing.name)
        params = {"base": outgoing.base, "type": outgoing.type, "seq": outgoing.seq}
        try:  # the daemon acknowledges a repeated seq without applying it again
            version = self._client.call("put", doc=doc, value=value, **params)["version"]
        except DaemonUnreachable:
            raise
        except CrdtdError:
            with self._state.transaction():
                self._state.set("outgoing", None)
            raise
        self._seq = max(self._seq, outgoing.seq)
        with self._state.transaction():
            self._state.save(outgoing.name, outgoing.record)
            self._state.set("version", version)
            self._state.set("outgoing", None)
