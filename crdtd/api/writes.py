"""The methods that change documents."""

from pickle import PickleBuffer

import msgspec
import trio

from crdtd.api import rpc
from crdtd.api.connection import Connection
from crdtd.api.registry import method
from crdtd.api.rpc import Request
from crdtd.document.requests import Apply, Delete, Encoded, Put, Seq, Write
from crdtd.replica.writing import Action

LARGE_REQUEST_BYTES = 1 << 18
HUGE_REQUEST_BYTES = 1 << 20


class Written(msgspec.Struct):
    version: str


class _Address(msgspec.Struct):
    doc: str
    base: str | None = None
    seq: Seq | None = None


_ADDRESS = msgspec.json.Decoder(_Address)


async def _write(connection: Connection, to: Write | _Address, action: Action) -> Written:
    space, doc = connection.target(to.doc)
    large = connection.request_bytes > LARGE_REQUEST_BYTES
    client = connection.client
    return Written(await space.writer.write(doc, action, client, to.base, to.seq, large=large))


async def write_huge(connection: Connection, request: Request, shape: type[Write]) -> Written:
    """Carry out a write without decoding its value in this process."""
    address = await trio.to_thread.run_sync(rpc.parameters, request, _ADDRESS)
    return await _write(connection, address, Encoded(shape, PickleBuffer(request.params)))


@method("apply")
async def apply(connection: Connection, params: Apply) -> Written:
    """Apply operations to a document, all or none, and answer once they are on disk."""
    return await _write(connection, params, params.run)


@method("put")
async def put(connection: Connection, params: Put) -> Written:
    """Make the least change that gives a value, keeping types and identities."""
    return await _write(connection, params, params.run)


@method("delete")
async def delete(connection: Connection, params: Delete) -> Written:
    """Remove a document."""
    return await _write(connection, params, params.run)
