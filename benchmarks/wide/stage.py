"""Times a request through the bare socket, the Python client and the command line."""

import itertools
import json
from collections.abc import Callable, Iterator

from benchmarks import meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import Daemon
from benchmarks.rpc import Request, Rpc
from crdtd.client import Client

SURFACES = ("socket", "client", "cli")
COMMANDS = {"delete": "rm", "list": "ls"}  # where the name is not the method's
FILE_PARAMETERS = {"put": "value", "apply": "ops"}
Sender = Callable[[Request], object]


def command_for(request: Request) -> tuple[list[str], bytes]:
    """Return the arguments and input with which the command line makes this request."""
    method, params = request
    arguments = [COMMANDS.get(method, method)]
    if "doc" in params:
        arguments.append(params["doc"])
    arguments += [f"--{option}={params[option]}" for option in ("base", "at") if option in params]
    if method in FILE_PARAMETERS:
        return [*arguments, "-"], json.dumps(params[FILE_PARAMETERS[method]]).encode()
    return arguments, b""


class Stage:
    """A daemon to try one feature on. `rpc` is for the untimed work around the timed request."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.daemon = cell, Daemon("a").start()
        self.rpc = self.daemon.rpc
        self.surface = SURFACES[0]

    def attempts(self) -> Iterator[int]:
        """Number the attempts: one for each surface in each round."""
        numbers = itertools.count()
        meters.quiet([self.daemon.pid], 0.1)
        for _ in self.cell.rounds():
            for self.surface in SURFACES:
                yield next(numbers)

    def sender(self) -> Sender:
        """Open a new connection on the current surface."""
        if self.surface == "socket":
            return Rpc(self.daemon.socket).ask
        if self.surface == "client":
            client = Client(self.daemon.socket)
            return lambda request: client.call(request[0], **request[1])
        return self.run_command

    def run_command(self, request: Request) -> None:
        arguments, stdin = command_for(request)
        self.daemon.cli(*arguments, stdin=stdin)

    def record(self, action: Callable[..., object], *args: object) -> None:
        self.cell.emit(self.surface, meters.timed(action, *args), "s")

    def time(self, request: Request) -> None:
        self.record(self.sender(), request)

    def put(self, doc: str, value: object, **params: object) -> str:
        return self.rpc.call("put", doc=doc, value=value, **params)["version"]

    def expect(self, doc: str, value: object, **params: object) -> None:
        check(self.rpc.get(doc, **params), value, f"the document {doc}")
