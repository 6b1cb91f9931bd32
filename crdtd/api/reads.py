"""The methods that read documents."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, UnsetType

from crdtd.api.connection import Connection, label
from crdtd.api.registry import Params, method
from crdtd.document import anchors, conflicts, paths, reading
from crdtd.document.document import Document
from crdtd.lattice.widths import UNITS
from crdtd.node.memberships import DEFAULT_SPACE
from crdtd.replica import bursts, past
from crdtd.space import Space, taking_back
from crdtd.space.writer import Client

T = TypeVar("T")
PROTOCOL = 1


class HelloParams(Params):
    client: Annotated[str, Meta(min_length=1, max_length=1024)] | None = None
    offsets: Literal["codepoints", "utf-16", "utf-8"] = "codepoints"


class Hello(msgspec.Struct):
    protocol: int
    device: str
    seq: int


@method("hello")
async def hello(connection: Connection, params: HelloParams) -> Hello:
    """Name this client, so that it lasts across connections, and choose the unit of offsets."""
    node, client = connection.node, Client(f"?{connection.token}", UNITS[params.offsets])
    if params.client is not None:
        client.id = f"={params.client}"
        spaces = node.spaces
        client.last_seq = lambda: max(
            (s.replica.seq(client.id) for s in spaces().values()), default=0
        )
    connection.client = client
    for space in node.spaces().values():
        await space.writer.settled()
    return Hello(PROTOCOL, node.device_id, client.seq())


async def read_at(
    space: Space, doc: str, at: str | None, reader: Callable[[Document], T]
) -> tuple[T, str]:
    """Read a document as it is, or as it was at a version. Returns the version too."""
    replica = space.replica
    if at is None:
        await space.engine.open(doc)
    space.engine.flush()
    if at is None or (version := replica.versions.parse(at, replica.number)) == (replica.number, 0):
        result, number = await space.engine.read(doc, reader)
        return result, replica.versions.name(number)
    old = await space.engine.in_thread(
        lambda: reader(Document(bursts.cells_at(replica, doc, version)))
    )
    return old, at


class GetParams(Params):
    doc: str
    path: str = ""
    at: str | None = None
    types: bool = False


class Got(msgspec.Struct):
    value: Any
    version: str
    types: dict[str, str] | UnsetType = UNSET


@method("get")
async def get(connection: Connection, params: GetParams) -> Got:
    """Read the value at a path, now or at an earlier version."""
    space, doc = connection.target(params.doc)
    read = partial(reading.get_encoded, paths.parse(params.path), params.types)
    (value, types), version = await read_at(space, doc, params.at, read)
    return Got(msgspec.Raw(value), version, UNSET if types is None else types)


class ListParams(Params):
    space: str = DEFAULT_SPACE
    prefix: str = ""
    path: str | None = None
    after: str | None = None
    limit: Annotated[int, Meta(ge=0)] | None = None
    deleted: bool = False


class Listed(msgspec.Struct):
    doc: str
    value: Any = UNSET
    version: str | UnsetType = UNSET
    """For a deleted document, the last in which it existed."""


class Listing(msgspec.Struct):
    docs: list[Listed]
    more: bool
    version: str


@method("list")
async def list_documents(connection: Connection, params: ListParams) -> Listing:
    """List a space's documents in order of name, each with what it holds at `path` if asked."""
    space, limit = connection.node.space(params.space), params.limit
    space.recovery.check()
    path = None if params.path is None else paths.parse(params.path)
    after = params.after and params.after.removeprefix(f"{params.space}:")
    space.engine.flush()
    state = space.replica.state()
    gone: dict[str, int] = {}

    def listed(name: str) -> Listed:
        entry = Listed(label(params.space, name))
        if name in gone:
            entry.version = space.replica.versions.name(gone[name])
        if path is not None:
            cells = past.cells_at(space.replica, name, gone[name]) if gone else state.cells(name)
            value = reading.get_or_missing(Document(cells), path)
            entry.value = UNSET if value is reading.MISSING else value
        return entry

    def listing() -> Listing:
        if params.deleted:
            gone.update(taking_back.deleted(space.replica, state, params.prefix, after))
        names = iter(gone) if params.deleted else state.names(params.prefix, after)
        docs = list(map(listed, islice(names, limit and min(limit, 1 << 60))))
        return Listing(docs, any(names), space.replica.versions.name(state.number))

    return await space.engine.in_thread(listing)


class ConflictsParams(Params):
    doc: str | None = None


class Rival(msgspec.Struct):
    id: str
    value: Any
    device: str
    device_name: str


class Conflict(msgspec.Struct):
    doc: str
    path: str
    values: list[Rival]


class Conflicts(msgspec.Struct):
    conflicts: list[Conflict]
    version: str


@method("conflicts")
async def list_conflicts(connection: Connection, params: ConflictsParams) -> Conflicts:
    """List the places that hold concurrent values, winner first, in one document or in all."""
    node = connection.node
    if params.doc is not None:
        return await _conflicts_in(connection, params.doc)
    found = []
    for alias, space in sorted(node.spaces().items()):
        for name in sorted((await space.counter.counts())[1]):
            found += (await _conflicts_in(connection, label(alias, name))).conflicts
    default = node.spaces().get(DEFAULT_SPACE)
    return Conflicts(
        found, default.replica.versions.name(default.replica.durable) if default else ""
    )


async def _conflicts_in(connection: Connection, doc: str) -> Conflicts:
    space, name = connection.target(doc)

    def rival(document: Document, fact: Any) -> Rival:
        head = space.replica.context.heads.get(conflicts.author(document, fact))
        device = head.device if head else ""
        value = reading.read(document, fact[2])
        return Rival(conflicts.value_id(fact), value, device, connection.node.device_name(device))

    def read(document: Document) -> list[Conflict]:
        return [
            Conflict(doc, paths.render(path), [rival(document, fact) for fact in rivals])
            for path, rivals in conflicts.find(document)
        ]

    return Conflicts(*await read_at(space, name, None, read))


class AnchorParams(Params):
    doc: str
    path: str = ""
    at: Annotated[int, Meta(ge=0)] | None = None
    base: str | None = None


class Anchored(msgspec.Struct):
    anchor: str


@method("anchor")
async def anchor(connection: Connection, params: AnchorParams) -> Anchored:
    """Make a cursor, or a reference to an item, that follows edits on every device."""
    space, doc = connection.target(params.doc)
    space.engine.flush()
    view = space.writer.view(doc, connection.client, params.base)
    document = view.document if view else space.replica.document(doc)
    path = paths.parse(params.path)
    return Anchored(anchors.anchor(document, path, params.at, connection.client.unit))


class LocateParams(Params):
    doc: str
    anchor: str


class Location(msgspec.Struct):
    path: str
    at: int | None
    version: str


@method("locate")
async def locate(connection: Connection, params: LocateParams) -> Location:
    """Find where an anchor points now."""
    space, doc = connection.target(params.doc)
    unit = connection.client.unit
    (path, at), version = await read_at(
        space, doc, None, lambda document: anchors.locate(document, params.anchor, unit)
    )
    return Location(paths.render(path), at, version)
