"""Accepts local clients, and answers each one's requests in order."""

import errno
import grp
import logging
import os
import pwd
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import trio

from crdtd.api import (  # noqa: F401
    backups,
    discovery,
    history,
    membership,
    mending,
    pipelining,
    reads,
    rpc,
    status,
    watching,
    writes,
)
from crdtd.api.connection import Connection
from crdtd.api.registry import METHODS, Method
from crdtd.api.rpc import BadRequest, Request
from crdtd.document.requests import Write
from crdtd.errors import CrdtdError, Invalid, TooLarge
from crdtd.node import Node

log = logging.getLogger(__name__)

MAX_CLIENTS = 4096
_MAX_WAITING = 256
_MAX_SOCKET_PATH = 107
_CREDENTIALS = struct.Struct("3i")
_scratch = memoryview(bytearray(256 << 10))  # `recv` would map and unmap as much for each request


def listen(path: Path, group: str | None) -> socket.socket:
    if len(bytes(path)) > _MAX_SOCKET_PATH:
        raise Invalid(
            f"The socket's path, {path}, is longer than the {_MAX_SOCKET_PATH} bytes that Linux "
            "allows. Set CRDTD_HOME or CRDTD_SOCKET to a shorter one."
        )
    listener = socket.socket(socket.AF_UNIX)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if path.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(path)) == 0:
                    raise OSError(errno.EADDRINUSE, "another daemon is listening there")
            path.unlink()
        listener.bind(str(path))
        if group:
            os.chown(path, -1, grp.getgrnam(group).gr_gid)
        path.chmod(0o660 if group else 0o600)
        listener.listen(MAX_CLIENTS)
    except (OSError, KeyError) as error:
        listener.close()
        raise Invalid(
            f"Cannot listen on {path}: {error}. Stop whatever uses it, or set CRDTD_SOCKET."
        ) from error
    listener.setblocking(False)
    return listener


async def serve(listener: socket.socket, node: Node, group: str | None) -> None:
    async with trio.open_nursery() as nursery:
        while True:
            await trio.lowlevel.wait_readable(listener)
            try:
                sock, _ = listener.accept()
            except OSError:
                await trio.sleep(0.01)  # gone already, or out of descriptors for now
                continue
            sock.setblocking(False)
            if refusal := _refusal(sock, group, len(nursery.child_tasks)):
                with sock, suppress(OSError):
                    sock.send(rpc.failure(rpc.NULL, refusal))
            else:
                nursery.start_soon(_serve_client, sock, node)


def _refusal(sock: socket.socket, group: str | None, clients: int) -> CrdtdError | None:
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    _, uid, gid = _CREDENTIALS.unpack(credentials)
    if uid != os.geteuid() and not (group and (uid == 0 or _is_in_group(uid, gid, group))):
        return Invalid("This daemon belongs to another user. Start your own with `crdtd run`.")
    if clients >= MAX_CLIENTS:
        return TooLarge(f"The daemon serves {MAX_CLIENTS} clients at most. Close some.")
    return None


def _is_in_group(uid: int, gid: int, group: str) -> bool:
    try:
        wanted = grp.getgrnam(group).gr_gid
        return wanted == gid or wanted in os.getgrouplist(pwd.getpwuid(uid).pw_name, gid)
    except KeyError:
        return False


async def _serve_client(sock: socket.socket, node: Node) -> None:
    connection = Connection(sock, node)
    try:
        with connection.scope:
            async with trio.open_nursery() as sending:
                sending.start_soon(_send, connection)
                async with trio.open_nursery() as waiting:
                    async for lines in _batches(sock, connection):
                        await _answer_all(connection, lines, waiting)
                    sending.start_soon(_cancel_on_hang_up, sock, waiting.cancel_scope)
                await connection.drained()
                sending.cancel_scope.cancel()
    except* Exception as failures:
        if failures.split(OSError)[1]:
            log.exception("Closing a client's connection after an error.")
    finally:
        for cleanup in list(connection.cleanups.values()):
            cleanup()
        connection.outlet.abandon()
        sock.close()


async def _send(connection: Connection) -> None:
    """A client that stopped listening may still have sent writes, and those are carried out."""
    with suppress(OSError):
        await connection.outlet.run()
    connection.outlet.abandon()


async def _cancel_on_hang_up(sock: socket.socket, scope: trio.CancelScope) -> None:
    """A client that only closed its sending half, as `socat` does, still wants its answers."""
    with suppress(OSError):
        while True:
            sock.send(b"")
            await trio.sleep(1)
    scope.cancel()


async def _batches(sock: socket.socket, connection: Connection) -> AsyncIterator[list[bytes]]:
    """Yield all the whole lines that each read completes."""
    partial: list[bytes] = []
    size = 0
    while True:
        if connection.backlogged:
            await connection.drained()
        await trio.lowlevel.wait_readable(sock)
        try:
            data = bytes(_scratch[: sock.recv_into(_scratch)])
        except BlockingIOError:
            continue
        except ConnectionResetError:
            return
        lines = (data or b"\n").split(b"\n")
        if size <= rpc.MAX_LINE_BYTES:
            partial.append(lines[0])
            if (size := size + len(lines[0])) > rpc.MAX_LINE_BYTES:
                partial = []
                limit = f"A request may have {rpc.MAX_LINE_BYTES >> 20} MiB. Send it in parts."
                connection.send(rpc.failure(rpc.NULL, TooLarge(limit)))
                connection.flush()
        if len(lines) > 1:
            lines[0], rest = b"".join(partial), lines.pop()
            if size > writes.HUGE_REQUEST_BYTES:
                await trio.sleep(0.001)  # others go between the slow steps of a huge request
            partial, size = [rest] if rest else [], len(rest)
            yield lines
        if not data:
            return


async def _answer_all(connection: Connection, lines: list[bytes], waiting: trio.Nursery) -> None:
    requests = rpc.parse_all(lines)
    lines.clear()
    index, pause_at = 0, trio.current_time() + 0.005
    while index < len(requests):
        request = requests[index]
        if isinstance(request, CrdtdError):
            request_id = request.request_id if isinstance(request, BadRequest) else rpc.NULL
            connection.send(rpc.failure(request_id, request))
        elif done := await pipelining.answer_writes(connection, requests, index):
            index += done - 1
        elif (method := METHODS.get(request.method)) is None:
            known = ", ".join(sorted(METHODS))
            problem = f"There is no method {request.method[:80]!r}. The methods are {known}."
            connection.send(rpc.failure(request.id, BadRequest(rpc.NO_SUCH_METHOD, problem)))
        elif method.in_order:
            await _answer(connection, method, request)
        elif len(waiting.child_tasks) < _MAX_WAITING:
            waiting.start_soon(_answer, connection, method, request)
        else:
            limit = f"A connection may have {_MAX_WAITING} requests waiting. Let some finish."
            connection.send(rpc.failure(request.id, TooLarge(limit)))
        index += 1
        if index < len(requests) and (connection.backlogged or trio.current_time() > pause_at):
            await (connection.drained() if connection.backlogged else trio.lowlevel.checkpoint())
            pause_at = trio.current_time() + 0.005
    connection.flush()


async def _answer(connection: Connection, method: Method, request: Request) -> None:
    try:
        connection.request_bytes = size = len(request.params)
        if size > writes.HUGE_REQUEST_BYTES and issubclass(method.params, Write):
            result = await writes.write_huge(connection, request, method.params)
        else:
            result = await method.handler(connection, rpc.parameters(request, method.decoder))
        connection.send(rpc.result(request.id, result))
    except Exception as error:
        connection.send(rpc.failure(request.id, connection.explained(error, request)))
    if follow_up := connection.after_reply:
        connection.after_reply = None
        follow_up()
    if not method.in_order:
        connection.flush()
