"""The methods that show the past and bring it back."""

from itertools import islice
from typing import Annotated

import msgspec
from msgspec import Meta

from crdtd.api.connection import Connection, label
from crdtd.api.registry import Params, method
from crdtd.api.writes import Written
from crdtd.document import reading
from crdtd.document.requests import Seq
from crdtd.errors import Invalid
from crdtd.node.memberships import DEFAULT_SPACE
from crdtd.replica import history
from crdtd.replica.versions import Version
from crdtd.space import Space, taking_back
from crdtd.space.writer import Client

_RESTORER = Client("restore")


class HistoryParams(Params):
    doc: str
    through: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1 << 32)] | None = None


class Revision(msgspec.Struct):
    version: str
    previous: str | None
    time: float
    device: str | None
    device_name: str | None
    changes: int | None
    paths: list[str]
    path_count: int
    created: bool
    deleted: bool


class History(msgspec.Struct):
    history: list[Revision]
    more: bool


@method("history")
async def list_history(connection: Connection, params: HistoryParams) -> History:
    """List a document's versions, newest first, with when, which device and what changed."""
    space, doc = connection.target(params.doc)
    replica = space.replica
    space.engine.flush()
    through = taking_back.parse(space, params.through).number if params.through else replica.number
    count = params.limit and params.limit + 1
    found = await space.engine.in_thread(
        lambda: list(islice(history.changes(replica, doc, through), count))
    )
    if not found and not (await space.engine.read(doc, reading.exists))[0]:
        raise reading.no_document(params.doc)
    revisions = [_revision(connection, space, change) for change in found[: params.limit]]
    return History(revisions, len(found) > len(revisions))


def _revision(connection: Connection, space: Space, change: history.Change) -> Revision:
    name = space.replica.versions.name
    device = min(change.devices) if len(change.devices) == 1 else None
    return Revision(
        version=name(change.number),
        previous=name(change.previous) if change.previous < change.number else None,
        time=change.time,
        device=device,
        device_name=device and connection.node.device_name(device),
        changes=change.transactions or None,
        paths=change.paths,
        path_count=change.path_count,
        created=change.created,
        deleted=change.deleted,
    )


class RevertParams(Params):
    doc: str
    version: str
    since: str | None = None
    seq: Seq | None = None


@method("revert")
async def revert(connection: Connection, params: RevertParams) -> Written:
    """Undo the transaction that led to a version (or all after `since`), keeping later edits."""
    space, doc = connection.target(params.doc)
    version, since, client = params.version, params.since, connection.client
    return Written(await taking_back.revert(space, doc, version, since, client, params.seq))


class RestoreParams(Params):
    doc: str | None = None
    space: str = DEFAULT_SPACE
    prefix: str | None = None
    version: str | None = None
    time: float | None = None
    deleted: bool = False
    dry_run: bool = False


class Restored(msgspec.Struct):
    docs: list[str]
    version: str


@method("restore")
async def restore(connection: Connection, params: RestoreParams) -> Restored:
    """Write what a document, or each under a prefix, held at a version or time, as new edits."""
    if (params.doc is None) == (params.prefix is None):
        raise Invalid("Say what to restore: pass either `doc` or `prefix`.")
    if params.doc is None:
        return await _restore_all(connection.node.space(params.space), params)
    if params.deleted or params.dry_run:
        raise Invalid("`deleted` and `dry_run` go with `prefix`. Leave them out for one document.")
    space, doc = connection.target(params.doc)
    version = await _wanted(space, params) or await taking_back.last_existing(space, doc)
    return Restored([params.doc], await taking_back.restore(space, doc, version, _RESTORER))


async def _wanted(space: Space, params: RestoreParams) -> Version | None:
    if (time := params.time) is None:
        return None if params.version is None else taking_back.parse(space, params.version)
    if params.version is not None:
        raise Invalid("Pass either `version` or `time`, not both.")
    space.engine.flush()
    return Version(await space.engine.in_thread(lambda: history.number_at(space.replica, time)))


async def _restore_all(space: Space, params: RestoreParams) -> Restored:
    if (version := await _wanted(space, params)) is None:
        raise Invalid("To restore a prefix, say to when: pass `time` or `version`.")
    space.engine.flush()
    replica, state, prefix = space.replica, space.replica.state(), params.prefix or ""
    docs = await space.engine.in_thread(
        lambda: taking_back.restorable(replica, state, prefix, version, params.deleted)
    )
    latest = replica.versions.name(state.number)
    for doc in () if params.dry_run else docs:
        latest = await taking_back.restore(space, doc, version, _RESTORER)
    return Restored([label(params.space, doc) for doc in docs], latest)
