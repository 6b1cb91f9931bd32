"""The methods that start and stop notifications."""

from contextlib import suppress
from functools import partial
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from crdtd.api.connection import Connection, label
from crdtd.api.registry import Empty, Params, method
from crdtd.document import building, conflicts, paths, reading
from crdtd.document.document import Document
from crdtd.errors import Invalid, NotFound, StaleBase, TooLarge
from crdtd.node.memberships import DEFAULT_SPACE
from crdtd.replica import past
from crdtd.space import Space
from crdtd.space.notifications import Watcher

MAX_SUBSCRIPTIONS = 100_000
MAX_PRESENCE_BYTES = 1 << 16


class WatchParams(Params):
    doc: str | None = None
    space: str | None = None
    prefix: str | None = None
    path: str = ""
    since: str | None = None
    format: Literal["splice", "rfc6902"] = "splice"


class Watching(msgspec.Struct):
    watch: int
    version: str
    seq: int
    value: Any = UNSET
    exists: bool | UnsetType = UNSET
    conflicts: int | UnsetType = UNSET


def _check_room(connection: Connection) -> None:
    if len(connection.cleanups) >= MAX_SUBSCRIPTIONS:
        raise TooLarge(
            f"A connection may hold {MAX_SUBSCRIPTIONS:,} watches and presences. Watch a prefix."
        )


@method("watch")
async def watch(connection: Connection, params: WatchParams) -> Watching:
    """Send `changed` for every change to a document, or to all those with a prefix."""
    if (params.doc is None) == (params.prefix is None) or (params.doc and params.space):
        raise Invalid("`watch` takes either `doc`, or `prefix` with an optional `space`.")
    _check_room(connection)
    connection.watches_made += 1
    unit = connection.client.unit if params.format == "splice" else None
    alias = params.space or DEFAULT_SPACE
    path = tuple(paths.parse(params.path))
    watcher = Watcher(connection.watches_made, connection, partial(label, alias), path, unit)
    space = connection.node.space(alias) if params.doc is None else connection.target(params.doc)[0]
    if space.recovery.under_way and params.since and _usable(space, params.since) is None:
        return _wait_for_recovery(connection, space, watcher, params.since)
    if (doc := params.doc) is None:
        watcher.prefix = params.prefix or ""
        space.engine.flush()
        since = _usable(space, params.since) if params.since else space.replica.number
        result = Watching(
            watcher.id, space.replica.versions.name(since or 0), connection.client.seq()
        )
    else:
        space, watcher.doc = connection.target(doc)
        watcher.label = lambda _: doc
        since, result = await _begin(space, watcher, watcher.doc, params.since)
        if result.exists is False:
            space.recovery.check()
    space.watchers.add(watcher, since)
    connection.cleanups[watcher.id] = partial(space.watchers.remove, watcher)
    connection.after_reply = partial(space.presence.greet, watcher)
    return result


def _wait_for_recovery(
    connection: Connection, space: Space, watcher: Watcher, since: str
) -> Watching:
    """The app may hold more than the store does now. It hears nothing, and resumes again later."""
    hang_up = partial(connection.hang_up)  # a new object for each watch
    space.recovery.waiting.add(hang_up)
    connection.cleanups[watcher.id] = partial(space.recovery.waiting.discard, hang_up)
    return Watching(watcher.id, since, connection.client.seq())


def _usable(space: Space, since: str) -> int | None:
    with suppress(StaleBase):
        number, step = space.replica.versions.parse(since, space.replica.number)
        if not step and past.is_logged_since(space.replica, number):
            return number
    return None


async def _begin(
    space: Space, watcher: Watcher, doc: str, since: str | None
) -> tuple[int, Watching]:
    """Return the state that the watcher starts from, and the reply."""
    await space.engine.open(doc)
    space.engine.flush()
    replica, seq = space.replica, watcher.sink.client.seq()

    def read(document: Document) -> tuple[Any, int]:
        value = reading.get_or_missing(document, watcher.path)
        watcher.exists = value is not reading.MISSING
        return reading.encoded(value if watcher.exists else None), conflicts.count(document)

    if since and (number := _usable(space, since)) is not None:
        with suppress(StaleBase):
            old = await space.engine.in_thread(partial(past.cells_at, replica, doc, number))
            watcher.exists = reading.is_present(Document(old), watcher.path)
            return number, Watching(watcher.id, since, seq)
        seq = watcher.sink.client.seq()
    (value, count), number = await space.engine.read(doc, read)
    version = replica.versions.name(number)
    return number, Watching(watcher.id, version, seq, value, watcher.exists, count)


class UnwatchParams(Params):
    watch: int


@method("unwatch")
async def unwatch(connection: Connection, params: UnwatchParams) -> Empty:
    """Stop a watch."""
    if (stop := connection.cleanups.pop(params.watch, None)) is None:
        raise NotFound(f"This connection has no watch {params.watch}. Use the id from `watch`.")
    stop()
    return Empty()


class PresenceParams(Params):
    doc: str
    value: Any


@method("presence")
async def presence(connection: Connection, params: PresenceParams) -> Empty:
    """Show a value to a document's watchers everywhere, until it is null or the connection ends."""
    space, doc = connection.target(params.doc)
    _check_room(connection)
    building.check_nesting(params.value, 0)
    if len(value := msgspec.json.encode(params.value)) > MAX_PRESENCE_BYTES:
        raise TooLarge("A presence may have 64 KiB. Keep larger values in the document.")

    def show(body: bytes | None) -> None:
        space.presence.post(doc, connection.token, body)
        space.stir_soon()

    show(None if params.value is None else value)
    connection.cleanups[space, doc] = partial(show, None)
    return Empty()
