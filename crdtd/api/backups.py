"""Backups travel through the socket in pieces, so the daemon opens no path that a client names."""

from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO
from weakref import WeakKeyDictionary

import msgspec
import trio

from crdtd.api.connection import Connection
from crdtd.api.registry import Empty, Params, method
from crdtd.api.writes import Written
from crdtd.document import reading
from crdtd.document.document import Document
from crdtd.errors import Invalid, NotFound, Recovering, StorageError
from crdtd.node import importing
from crdtd.node.memberships import Membership, Memberships
from crdtd.safety import backups, rebuilding
from crdtd.safety.backups import Saved


@dataclass
class _Transfers:
    download: Iterator[bytes] | None = None
    upload: IO[bytes] | None = None

    def close(self) -> None:
        if self.upload:
            self.upload.close()
        self.download = self.upload = None


_transfers: WeakKeyDictionary[Connection, _Transfers] = WeakKeyDictionary()


def _transfers_of(connection: Connection) -> _Transfers:
    transfers = _transfers.setdefault(connection, _Transfers())
    connection.cleanups[_Transfers] = transfers.close
    return transfers


class SpaceParams(Params):
    space: str | None = None


def chosen(memberships: Memberships, space: str | None) -> list[Membership]:
    return memberships.held() if space is None else [memberships.named(space)]


class Held(msgspec.Struct):
    name: str
    docs: int


class Contents(msgspec.Struct):
    spaces: list[Held]


def _contents(spaces: list[Saved]) -> Contents:
    return Contents([Held(space.name, sum(1 for _ in space.state.names())) for space in spaces])


class Started(Contents):
    alarms: list[str]


@method("backup")
async def backup(connection: Connection, params: SpaceParams) -> Started:
    """Start a backup of one space or all, as they are now. Fetch it with `backup.read`."""
    memberships, spaces, alarms = connection.node.memberships, [], []
    for held in chosen(memberships, params.space):
        try:
            store = memberships.store(held)
        except Recovering as error:
            raise Recovering(f"{error} Meanwhile, back up any other space with --space.") from error
        store.engine.flush()
        alarms += [f"{held.alias}: {text}" for text in connection.node.mender.problems(held)]
        state = store.replica.state()
        marks = store.replica.landmarks.within(state.context.vector)
        spaces.append(Saved(held.id, held.alias, held.roster.keeps_history, state, marks))
    contents = await trio.to_thread.run_sync(_contents, spaces)
    _transfers_of(connection).download = backups.write(spaces)
    return Started(contents.spaces, alarms)


class Piece(msgspec.Struct):
    data: bytes


@method("backup.read")
async def read_backup(connection: Connection, params: Params) -> Piece:
    """The next piece of this connection's backup, in base64. An empty one ends it."""
    transfers = _transfers_of(connection)
    download, transfers.download = transfers.download, None
    if download is None:
        raise Invalid("No backup is under way on this connection. Start one with `backup`.")
    if data := await trio.to_thread.run_sync(next, download, b""):
        transfers.download = download  # after a failure, no end must seem to follow
    return Piece(data)


class PieceParams(Params):
    data: bytes


@method("backup.write")
async def write_backup(connection: Connection, params: PieceParams) -> Empty:
    """Send the next piece of a backup, in base64, for `import`, `backup.check` or `.restore`."""
    transfers = _transfers_of(connection)
    try:
        if transfers.upload is None:
            folder = connection.node.memberships.folder.path
            transfers.upload = TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        rest = memoryview(params.data)
        while rest:
            rest = rest[await trio.to_thread.run_sync(transfers.upload.write, rest) :]
    except OSError as error:
        transfers.close()
        raise StorageError(
            f"The daemon cannot hold the backup: {error.strerror}. Free some space and try again."
        ) from error
    return Empty()


async def _uploaded(connection: Connection, space: str | None) -> list[Saved]:
    transfers = _transfers_of(connection)
    upload, transfers.upload = transfers.upload, None
    if upload is None:
        raise Invalid("No backup has been sent on this connection. Send it with `backup.write`.")
    with upload:
        spaces = await trio.to_thread.run_sync(backups.read, upload)
    wanted = [saved for saved in spaces if space in (None, saved.name)]
    if space is not None and not wanted:
        names = ", ".join(repr(saved.name) for saved in spaces)
        raise NotFound(f"The backup has no space {space!r}. Choose one of {names} with --space.")
    return wanted


@method("backup.check")
async def check_backup(connection: Connection, params: SpaceParams) -> Contents:
    """Check every page of the backup that was sent, and say what it holds."""
    return await trio.to_thread.run_sync(_contents, await _uploaded(connection, params.space))


class ImportParams(SpaceParams):
    into: str | None = None


@method("import")
async def import_backup(connection: Connection, params: ImportParams) -> Contents:
    """Join the backup that was sent into this device's spaces, as if a peer had brought it."""
    spaces = await _uploaded(connection, params.space)
    contents = await trio.to_thread.run_sync(_contents, spaces)
    names = await importing.join(connection.node.memberships, spaces, params.into)
    return Contents([Held(n, held.docs) for n, held in zip(names, contents.spaces, strict=True)])


class RestoreParams(SpaceParams, kw_only=True):
    doc: str


@method("backup.restore")
async def restore_from_backup(connection: Connection, params: RestoreParams) -> Written:
    """Give a document the value and types that it has in the backup that was sent, as new edits."""
    spaces = await _uploaded(connection, params.space)
    space, doc = connection.target(params.doc)
    memberships = connection.node.memberships
    held = next(m for m in memberships.held() if memberships.stores.get(m.id) is space)
    matching = [s for s in spaces if s.id == held.id] or [s for s in spaces if s.name == held.alias]
    if len(candidates := matching or spaces) != 1:
        raise Invalid(f"The backup has no space like {held.alias!r}. Choose one with --space.")
    document = Document(candidates[0].state.cells(doc))
    if (
        value := await trio.to_thread.run_sync(rebuilding.typed_value, document)
    ) is reading.MISSING:
        raise NotFound(f"The backup has no document {doc!r}. Try an earlier or a later one.")
    action = rebuilding.becoming(doc, value)
    return Written(await space.writer.write(doc, action, connection.client))
