"""Lets the writes that a client sends without waiting share one commit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from time import monotonic
from typing import cast

import msgspec

from crdtd.api import rpc
from crdtd.api.connection import Connection
from crdtd.api.registry import METHODS
from crdtd.api.rpc import Request
from crdtd.api.writes import LARGE_REQUEST_BYTES, Written
from crdtd.document.requests import Apply, fuse_keystrokes
from crdtd.errors import CrdtdError
from crdtd.replica import bursts
from crdtd.replica.writing import Burst
from crdtd.space import Space
from crdtd.space.writer import Client

Lines = Sequence[Request | CrdtdError]

_WRITES = ("apply", "put", "delete")
_MAX_GROUP_SECONDS = 0.005
_MAX_BURST_SECONDS = 0.02
_MAX_BURST = 2000
_MAX_BURST_WRITES = 4000
_decode_apply = msgspec.json.Decoder(Apply).decode


async def answer_writes(connection: Connection, lines: Lines, start: int) -> int:
    """Answer some writes from `start` on, and return how many.

    It stops before any that fails or needs more care, which the ordinary path then takes alone.
    """
    if start + 1 == len(lines) or not _is_small_write(lines[start]):
        return 0
    return await _burst(connection, lines, start) or await _group(connection, lines, start)


def _is_small_write(line: Request | CrdtdError) -> bool:
    return (
        type(line) is Request and line.method in _WRITES and len(line.params) <= LARGE_REQUEST_BYTES
    )


async def _group(connection: Connection, lines: Lines, start: int) -> int:
    """Answer writes to any documents of one space, each with a delta of its own.

    Finding a view takes a commit, so only the first write may bring a new base.
    """
    client, deadline = connection.client, monotonic() + _MAX_GROUP_SECONDS
    done: list[tuple[Request, str]] = []
    space: Space | None = None
    previous = based_on = view = None
    with suppress(Exception):  # the ordinary path meets the same error, and reports it
        for line in map(lines.__getitem__, range(start, len(lines))):
            if not isinstance(line, Request) or not _is_small_write(line):
                break
            write = METHODS[line.method].decoder.decode(line.params)
            target, doc = connection.target(write.doc)
            if target is not (space := space or target) or previous == (line.method, doc):
                break  # a burst does the latter better
            if not space.writer.is_ready(doc):
                break
            if write.seq and client.is_repeat(write.seq, client.seq()):
                break
            basis = None if write.base is None else (doc, write.base)
            if not done:
                based_on, view = basis, space.writer.view(doc, client, write.base)
            elif basis != based_on:
                break
            space.writer.write_small(doc, write.run, client, view, write.base, write.seq, 1)
            done.append((line, space.replica.versions.name(space.replica.number)))
            previous = None if view else ("apply", doc)
            if monotonic() > deadline:
                break
    if space and done and await _commit(connection, space, [line for line, _ in done]):
        connection.send(b"".join(rpc.result(line.id, Written(name)) for line, name in done))
    return len(done)


async def _commit(connection: Connection, space: Space, requests: list[Request]) -> bool:
    """Put the requests' writes on disk, or else tell the client that each has failed."""
    try:
        await space.engine.commit(space.replica.next_commit, connection.client.id)
    except CrdtdError as error:
        connection.send(b"".join(rpc.failure(request.id, error) for request in requests))
        return False
    return True


async def _burst(connection: Connection, lines: Lines, start: int) -> int:
    """Answer a run of pipelined `apply` requests to one document with one delta."""
    alike = _alike(lines, start)
    if len(applies := list(islice(alike, 2))) < 2:
        return 0
    client, first = connection.client, applies[0]
    try:
        space, doc = connection.target(first.doc)
        follows = first.seq is None or not client.is_repeat(first.seq, client.seq())
        if (
            not follows
            or not space.writer.is_ready(doc)
            or space.writer.view(doc, client, first.base)
        ):
            return 0
        running = space.writer.burst(doc, client)
    except CrdtdError:
        return 0
    done = _run(running, applies, alike, client.unit)
    requests = cast("list[Request]", lines[start : start + done])
    await _finish(connection, space, client, running, requests, applies[:done])
    return done


def _alike(lines: Lines, start: int) -> Iterator[Apply]:
    """Decode requests for as long as they share a document and base, and number on."""
    doc = base = seq = None
    for line in lines[start : start + _MAX_BURST]:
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
        yield params


def _run(running: Burst, applies: list[Apply], more: Iterator[Apply], unit: int) -> int:
    """`applies` grows from `more` in steps, so that stopping early wastes little decoding."""
    done, deadline = 0, monotonic() + _MAX_BURST_SECONDS
    try:
        while done < len(applies) and running.size < _MAX_BURST_WRITES:
            count, splice = fuse_keystrokes(applies, done, unit)
            running.run(splice.run if splice else applies[done].run, count)
            done += count
            if monotonic() > deadline:
                break
            if done == len(applies):
                applies += islice(more, 4 * done)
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
    if not await _commit(connection, space, requests):
        return
    template = b'{"jsonrpc":"2.0","id":%b,"result":{"version":"' + version.encode() + b'.%d"}}\n'
    replies = [
        template % (r.id, step) for step, r in enumerate(requests[:-1], 1) if r.id is not rpc.NO_ID
    ]
    connection.send(b"".join([*replies, rpc.result(requests[-1].id, Written(version))]))
