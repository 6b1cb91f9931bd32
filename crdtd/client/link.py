"""Moves a session's bytes over the daemon's socket without ever blocking, and redials.

Everything that needs attention (input, room for output, the time to redial) makes one epoll
descriptor readable, and `pump` attends to all of it. Blocking calls, trio, asyncio and GUI toolkits
differ only in how they wait for that descriptor.
"""

import os
import select
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from crdtd import locations
from crdtd.client.errors import DaemonUnreachable
from crdtd.client.reply import Reply
from crdtd.client.results import Offsets
from crdtd.client.session import Session
from crdtd.errors import Timeout

if TYPE_CHECKING:
    from crdtd.client.turns import Turns

READ_BYTES = 256 * 1024
BATCH_REQUESTS = 256  # queued requests that are worth a system call before anyone waits
FIRST_REDIAL_SECONDS = 0.02
MAX_REDIAL_SECONDS = 0.5
MAX_POLL_SECONDS = 3600.0


class Link:
    def __init__(
        self, path: Path | None, name: str | None, offsets: Offsets, reconnect: float
    ) -> None:
        self.session = Session(self, name, offsets)
        self.timeout: float | None = None
        self.closed = False
        self._why_closed = "This client is closed. Create another."
        self._path = path
        self._patience = reconnect
        self._socket: socket.socket | None = _dial(path or locations.find_socket())
        self._epoll = select.epoll()
        self._alarm = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._epoll.register(self._alarm, select.EPOLLIN)
        self._timer: threading.Timer | None = None
        self._redial_delay = FIRST_REDIAL_SECONDS
        self._stranded_since: float | None = None
        self._output = memoryview(b"")
        self._wants_room = False
        self._in_callback = False
        self._turns: Turns | None = None
        self._adopt(self._socket)

    def fileno(self) -> int:
        return self._epoll.fileno()

    def request(self, method: str, params: dict[str, Any]) -> Reply[Any]:
        self.check_open()
        reply = self.session.request(method, params)
        if len(self.session.unsent) % BATCH_REQUESTS == 0:
            self._send()
        if not self._wants_room:
            self.arm()
        return reply

    def check_open(self) -> None:
        if self.closed:
            raise DaemonUnreachable(self._why_closed)

    def arm(self) -> None:
        """Make the descriptor ask for a pump exactly while there is something to send."""
        wanted = bool(self._output) or self.session.has_output()
        if self._socket and wanted != self._wants_room:
            self._wants_room = wanted
            self._epoll.modify(self._socket, select.EPOLLIN | (select.EPOLLOUT if wanted else 0))

    def pump(self) -> None:
        if self.closed:
            return
        if self._socket is None:
            self._redial_if_due()
        # Reading first finds a dead connection while the queued requests are surely unsent.
        self._receive()
        self._send()
        self.wake()
        self._run_callbacks()

    def wake(self) -> None:
        """Have whoever waits look at the session again."""
        self.arm()
        if self._turns:
            self._turns.progress()

    def block_until(self, ready: Callable[[], object], timeout: float | None = None) -> None:
        timeout = self.timeout if timeout is None else timeout
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        if not ready():
            self.pump()
        while not ready():
            self.check_open()
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                raise Timeout(f"Nothing came from the daemon within {timeout:g} s.")
            self._epoll.poll(min(remaining, MAX_POLL_SECONDS), 2)
            self.pump()

    async def wait_until(self, ready: Callable[[], object]) -> None:
        if self._turns is None:
            from crdtd.client.turns import Turns  # blocking programs never pay for anyio

            self._turns = Turns(self)
        await self._turns.wait_until(ready)

    def close(self, error: DaemonUnreachable | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        self._why_closed = str(error or self._why_closed)
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._socket:
            self._socket.close()
            self._socket = None
        self.session.disconnected()
        self.session.give_up(error or DaemonUnreachable(self._why_closed))
        self.session.end_watches(error)
        if self._turns:
            self._turns.closing()
        self._epoll.close()
        os.close(self._alarm)

    def _adopt(self, sock: socket.socket) -> None:
        self._socket = sock
        self._wants_room = False
        self._epoll.register(sock, select.EPOLLIN)
        self.session.connected()
        self.arm()

    def _receive(self) -> None:
        if self._socket is None:
            return
        try:
            data = self._socket.recv(READ_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        if not data:
            self._lost()
            return
        try:
            self.session.receive(data)
        except (msgspec.DecodeError, RecursionError) as error:
            self.close(DaemonUnreachable(f"The socket's answer is not crdtd's: {error}."))
        if self.session.refusal:
            self.close(DaemonUnreachable(str(self.session.refusal)))
        elif self.session.greeted:
            self._redial_delay, self._stranded_since = FIRST_REDIAL_SECONDS, None

    def _send(self) -> None:
        while self._socket and (self._output or self.session.has_output()):
            self._output = self._output or memoryview(self.session.take_output())
            try:
                self._output = self._output[self._socket.send(self._output, socket.MSG_NOSIGNAL) :]
            except (BlockingIOError, ConnectionError):
                return  # a dead connection shows on reading, after its last answers

    def _lost(self) -> None:
        assert self._socket
        self._epoll.unregister(self._socket)
        self._socket.close()
        self._socket, self._output = None, memoryview(b"")
        self.session.disconnected()
        error = DaemonUnreachable(
            "The daemon closed the connection. Check that it runs, and that it is your user's."
        )
        if self._patience and self.session.device:
            self._redial_later(error)
        else:
            self.close(error)

    def _redial_if_due(self) -> None:
        try:
            os.eventfd_read(self._alarm)
        except BlockingIOError:
            return
        try:
            self._adopt(_dial(self._path or locations.find_socket()))
        except DaemonUnreachable as error:
            self._redial_later(error)

    def _redial_later(self, error: DaemonUnreachable) -> None:
        now = time.monotonic()
        if not self.session.unanswered or self._stranded_since is None:
            self._stranded_since = now
        elif now - self._stranded_since >= self._patience:
            self.session.give_up(error)
            self._stranded_since = None
        self._timer = threading.Timer(self._redial_delay, os.eventfd_write, (self._alarm, 1))
        self._timer.daemon = True
        self._timer.start()
        self._redial_delay = min(2 * self._redial_delay, MAX_REDIAL_SECONDS)

    def _run_callbacks(self) -> None:
        """Run them one at a time and in order, even if one of them makes a blocking call."""
        if self._in_callback:
            return
        self._in_callback = True
        try:
            while self.session.callbacks:
                self.session.callbacks.popleft()()
        finally:
            self._in_callback = False


def _dial(path: Path) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    try:
        # Through a descriptor, a path may be longer than the 107 bytes of a socket address.
        handle = os.open(path, os.O_PATH)
        try:
            sock.connect(f"/proc/self/fd/{handle}")
        finally:
            os.close(handle)
    except OSError as error:
        sock.close()
        raise DaemonUnreachable(_explain(path, error)) from None
    sock.setblocking(False)
    return sock


def _explain(path: Path, error: OSError) -> str:
    if isinstance(error, PermissionError):
        return f"You may not use {path}. Run as its owner, or join its group and log in again."
    if isinstance(error, FileNotFoundError | ConnectionRefusedError):
        return (
            f"No daemon is listening on {path}. Start one with `crdtd run` or "
            "`crdtd service install`, or point CRDTD_SOCKET at another."
        )
    return f"Cannot connect to {path}: {error.strerror}. Check CRDTD_SOCKET and CRDTD_HOME."
