"""The socket's methods, each defined once. They return at once, with a `Reply`."""

import builtins
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, Literal

from crdtd.client.link import Link
from crdtd.client.reply import Reply
from crdtd.client.results import Change, Conflict, Listing, Location, Operation, Presence, Snapshot
from crdtd.client.transaction import Transaction, given
from crdtd.client.watch import Watch

_version = itemgetter("version")


class Requests:
    def __init__(self, link: Link) -> None:
        self._link = link

    def call(self, method: str, /, **params: Any) -> Reply[Any]:
        """Call any method and get its whole result. None is left out, except as `value`."""
        sent = {key: value for key, value in params.items() if value is not None or key == "value"}
        return self._link.request(method, sent)

    def get(self, doc: str, path: str = "", *, at: str | None = None) -> Reply[Any]:
        """The value at `path`, now or at the version `at`."""
        return self._ask("get", given(doc=doc, path=path, at=at), itemgetter("value"))

    def read(
        self, doc: str, path: str = "", *, at: str | None = None, types: bool = False
    ) -> Reply[Snapshot]:
        """The value with its version, which can be the `base` of a write."""
        return self.call("get", doc=doc, path=path, at=at, types=types or None)

    def apply(
        self, doc: str, ops: Sequence[Operation], *, base: str | None = None, parents: bool = False
    ) -> Reply[str]:
        """Apply all operations or none. Gives the version, once it is on disk."""
        params: dict[str, Any] = {"doc": doc, "ops": ops}
        if base is not None:
            params["base"] = base
        if parents:
            params["parents"] = True
        return self._ask("apply", params, _version)

    def put(
        self,
        doc: str,
        value: Any,
        *,
        path: str = "",
        base: str | None = None,
        type: str | None = None,
    ) -> Reply[str]:
        """Make the least change that gives `value`."""
        params = given(doc=doc, path=path, base=base, type=type) | {"value": value}
        return self._ask("put", params, _version)

    def delete(self, doc: str, *, base: str | None = None) -> Reply[str]:
        return self._ask("delete", given(doc=doc, base=base), _version)

    def transaction(
        self, doc: str, *, base: str | None = None, parents: bool = False
    ) -> Transaction:
        return Transaction(lambda ops: self.apply(doc, ops, base=base, parents=parents))

    def list(
        self,
        prefix: str | None = None,
        *,
        space: str | None = None,
        path: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> Reply[Listing]:
        """Documents in name order. With `path`, also what each holds there."""
        return self.call("list", space=space, prefix=prefix, path=path, after=after, limit=limit)

    def watch(
        self,
        doc: str,
        path: str = "",
        *,
        since: str | None = None,
        format: Literal["rfc6902"] | None = None,
        track: bool = True,
        on_change: Callable[[Change], object] | None = None,
        on_presence: Callable[[Presence], object] | None = None,
    ) -> Reply[Watch]:
        """Follow a value. With `track=False` or `since`, keeping it current is left to you."""
        params = given(doc=doc, path=path, since=since, format=format)
        return self._watch(params, track and since is None, on_change, on_presence)

    def watch_prefix(
        self,
        prefix: str = "",
        *,
        space: str | None = None,
        path: str | None = None,
        since: str | None = None,
        on_change: Callable[[Change], object] | None = None,
        on_presence: Callable[[Presence], object] | None = None,
    ) -> Reply[Watch]:
        """Follow every document whose name starts with `prefix`."""
        params = given(prefix=prefix, space=space, path=path, since=since)
        return self._watch(params, False, on_change, on_presence)

    def conflicts(self, doc: str | None = None) -> Reply[builtins.list[Conflict]]:
        return self._ask("conflicts", given(doc=doc), itemgetter("conflicts"))

    def anchor(
        self, doc: str, path: str, at: int | None = None, *, base: str | None = None
    ) -> Reply[str]:
        """Name a cursor or list item in a way that follows edits, on every device."""
        params = given(doc=doc, path=path, at=at, base=base)
        return self._ask("anchor", params, itemgetter("anchor"))

    def locate(self, doc: str, anchor: str) -> Reply[Location]:
        return self.call("locate", doc=doc, anchor=anchor)

    def presence(self, doc: str, value: Any) -> Reply[None]:
        """Show `value` to the document's watchers until it is None or this client closes."""
        return self._ask("presence", {"doc": doc, "value": value}, _nothing)

    def history(self, doc: str) -> Reply[builtins.list[dict[str, Any]]]:
        return self._ask("history", {"doc": doc}, itemgetter("history"))

    def revert(self, doc: str, version: str) -> Reply[str]:
        """Undo one transaction and keep the later ones."""
        return self._ask("revert", {"doc": doc, "version": version}, _version)

    def wait(
        self, *, space: str | None = None, peers: int | None = None, timeout: float | None = None
    ) -> Reply[None]:
        """Finishes once this device and its peers have each other's changes on disk."""
        return self._ask("wait", given(space=space, peers=peers, timeout=timeout), _nothing)

    def status(self) -> Reply[dict[str, Any]]:
        return self.call("status")

    def _ask(self, method: str, params: dict[str, Any], unwrap: Callable[[Any], Any]) -> Reply[Any]:
        reply = self._link.request(method, params)
        reply.unwrap = unwrap
        return reply

    def _watch(
        self,
        params: dict[str, Any],
        track: bool,
        on_change: Callable[[Change], object] | None,
        on_presence: Callable[[Presence], object] | None,
    ) -> Reply[Watch]:
        self._link.check_open()
        session = self._link.session
        watch = Watch(session, params, track=track, on_change=on_change, on_presence=on_presence)
        reply = session.watch(watch)
        self._link.arm()
        return reply


def _nothing(_: object) -> None:
    return None
