"""One local client: who it is, what it watches, and what is waiting to be sent to it."""

import secrets
import socket
from collections.abc import Callable, Hashable

import msgspec
import trio

from crdtd.api import rpc
from crdtd.document.paths import excerpt
from crdtd.errors import CrdtdError, Invalid, NotFound, Recovering, TooLarge
from crdtd.lattice.validation import MAX_NAME_BYTES
from crdtd.node import Node
from crdtd.node.memberships import DEFAULT_SPACE
from crdtd.outlet import Outlet
from crdtd.space import Space
from crdtd.space.writer import Client

_BACKLOG_BYTES = 1 << 20


class _About(msgspec.Struct):
    doc: str


_ABOUT = msgspec.json.Decoder(_About)


class Connection:
    def __init__(self, sock: socket.socket, node: Node) -> None:
        self.node = node
        self.token = secrets.token_hex(8)
        self.client = Client(f"?{self.token}")
        self.outlet = Outlet(sock, self._take_output)
        self.scope = trio.CancelScope()
        self.cleanups: dict[Hashable, Callable[[], None]] = {}
        """What to undo when the connection ends: its watches and its presence."""
        self.after_reply: Callable[[], None] | None = None
        self.watches_made = 0
        self.request_bytes = 0
        """The size of the request that is being answered."""
        self._output: list[bytes] = []
        self._latest: dict[Hashable, bytes] = {}
        self._output_bytes = 0

    def target(self, doc: str) -> tuple[Space, str]:
        """Split `SPACE:NAME`."""
        alias, colon, name = doc.partition(":")
        if not colon:
            alias, name = DEFAULT_SPACE, doc
        if not name or "\0" in name:
            raise Invalid(
                f"{excerpt(doc)} is no document name. Use NAME or SPACE:NAME, without NUL."
            )
        if len(name.encode()) > MAX_NAME_BYTES:
            raise TooLarge(f"A document's name may have {MAX_NAME_BYTES} bytes. Use a shorter one.")
        return self.node.space(alias), name

    def explained(self, error: Exception, request: rpc.Request) -> Exception:
        """An app would take `not_found` for a deletion, which a recovering space cannot know."""
        if isinstance(error, NotFound):
            try:
                space, _ = self.target(rpc.parameters(request, _ABOUT).doc)
                space.recovery.check()
            except Recovering as doubt:
                return doubt
            except CrdtdError:
                pass  # it is about no document
        return error

    @property
    def backlogged(self) -> bool:
        return self._output_bytes > _BACKLOG_BYTES

    def send(self, line: bytes) -> None:
        self._output.append(line)
        self._output_bytes += len(line)

    def notify(self, method: str, params: object) -> None:
        self.send(rpc.notification(method, params))

    def notify_latest(self, method: str, params: object, subject: Hashable) -> None:
        self._latest[subject] = rpc.notification(method, params)
        self.flush()

    def flush(self) -> None:
        self.outlet.flush()

    async def drained(self) -> None:
        self.flush()
        await self.outlet.drained()

    def hang_up(self) -> None:
        self.scope.cancel()

    def _take_output(self) -> bytes:
        if not self._output and not self._latest:
            return b""
        output = b"".join([*self._output, *self._latest.values()])
        self._output, self._latest, self._output_bytes = [], {}, 0
        return output


def label(alias: str, name: str) -> str:
    """Return a document's name as a request would give it."""
    return name if alias == DEFAULT_SPACE and ":" not in name else f"{alias}:{name}"
