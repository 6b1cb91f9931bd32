"""The methods that change documents."""

from collections.abc import Sequence
from pickle import PickleBuffer

import msgspec
import trio

from crdtd.api import rpc
from crdtd.api.connection import Connection
from crdtd.api.registry import method
from crdtd.api.rpc import Request
from crdtd.document.requests import Apply, Delete, Encoded, Put, Seq, Write, fuse_keystrokes
from crdtd.errors import CrdtdError
from crdtd.replica import bursts
from crdtd.replica.writing import Action, Burst
from crdtd.space import Space
from crdtd.space.writer import Client

LARGE_REQUEST_BYTES = 1 << 18
HUGE_REQUEST_BYTES = 1 << 20
_MAX_BURST = 2000
_MAX_BURST_WRITES = 4000
_decode_apply = msgspec.json.Decoder(Apply).decode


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


async def burst(connection: Connection, lines: Sequence[Request | CrdtdError], start: int) -> int:
    """Answer a run of pipelined `apply` requests to one document with one delta.

    Returns how many it answered. It stops before any that fails or needs more care, which the
    ordinary path then takes alone.
    """
    if start + 1 == len(lines):
        return 0
    requests, applies = _alike(lines, start)
    if len(applies) < 2:
        return 0
    client, first = connection.client, applies[0]
    try:
        space, doc = connection.target(first.doc)
        follows = first.seq is None or not client.is_repeat(first.seq, client.seq())
        if not follows or space.writer.is_busy(doc) or space.writer.view(doc, client, first.base):
            return 0
        running = space.writer.burst(doc, client)
    except CrdtdError:
        return 0
    done = _run(running, applies, client.unit)
    await _finish(connection, space, client, running, requests[:done], applies[:done])
    return done


def _alike(lines: Sequence[Request | CrdtdError], start: int) -> tuple[list[Request], list[Apply]]:
    """Decode requests for as long as they share a document and base, and number on."""
    requests: list[Request] = []
    applies: list[Apply] = []
    doc = base = seq = None
    for index in range(start, min(len(lines), start + _MAX_BURST)):
        line = lines[index]
        if (
            type(line) is not Request
            or line.method != "apply"
            or len(line.params) > LARGE_REQUEST_BYTES
        ):
            break
        try:
            params = _decode_apply(line.params)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            break
        if doc is not None and (params.doc != doc or params.base != base or params.seq != seq):
            break
        doc, base, seq = params.doc, params.base, params.seq and params.seq + 1
        requests.append(line)
        applies.append(params)
    return requests, applies


def _run(running: Burst, applies: list[Apply], unit: int) -> int:
    done = 0
    try:
        while done < len(applies) and running.size < _MAX_BURST_WRITES:
            count, splice = fuse_keystrokes(applies, done, unit)
            running.run(splice.run if splice else applies[done].run, count)
            done += count
    except Exception:
        return done  # the ordinary path meets the same error, and reports it
    return done


async def _finish(
    connection: Connection,
    space: Space,
    client: Client,
    running: Burst,
    requests: list[Request],
    applies: list[Apply],
) -> None:
    replica = space.replica
    if not applies:
        running.finish()
        return
    if seq := applies[-1].seq:
        replica.set_seq(client.id, seq)
    record = bursts.pack(client.unit, [request.params for request in requests])
    running.finish(record, base=space.writer.number_of(applies[0].base), even_if_empty=True)
    version = replica.versions.name(replica.number)
    try:
        await space.engine.commit(replica.next_commit, client.id)
    except CrdtdError as error:
        connection.send(b"".join(rpc.failure(request.id, error) for request in requests))
        return
    template = b'{"jsonrpc":"2.0","id":%b,"result":{"version":"' + version.encode() + b'.%d"}}\n'
    replies = [
        template % (r.id, step) for step, r in enumerate(requests[:-1], 1) if r.id is not rpc.NO_ID
    ]
    connection.send(b"".join([*replies, rpc.result(requests[-1].id, Written(version))]))
