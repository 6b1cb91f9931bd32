"""A bare, blocking connection to the daemon's socket, with nothing of crdtd's own client in it."""

import socket
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

Request = tuple[str, dict[str, Any]]  # method and parameters


class Refused(Exception):
    """The daemon answered with an error."""


def encode(method: str, params: dict[str, Any], number: int = 0) -> bytes:
    request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    return msgspec.json.encode(request) + b"\n"


def result_of(reply: dict[str, Any]) -> Any:
    if "error" in reply:
        raise Refused(reply["error"]["message"])
    return reply["result"]


def applying(doc: str, op: str, path: str, **fields: object) -> Request:
    """Return the request for a transaction of one operation."""
    return "apply", {"doc": doc, "ops": [{"op": op, "path": path, **fields}]}


class Rpc:
    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")

    def close(self) -> None:
        self.lines.close()
        self.socket.close()

    def receive(self) -> dict[str, Any]:
        if not (line := self.lines.readline()):
            raise ConnectionResetError("the daemon closed the connection")
        return msgspec.json.decode(line)

    def send(self, request: Request) -> None:
        self.socket.sendall(encode(*request))

    def result(self) -> Any:
        return result_of(self.receive())

    def ask(self, request: Request) -> Any:
        self.send(request)
        return self.result()

    def call(self, method: str, **params: object) -> Any:
        return self.ask((method, params))

    def get(self, doc: str, **params: object) -> Any:
        return self.call("get", doc=doc, **params)["value"]

    def pipeline(self, requests: Iterable[Request]) -> None:
        """Send them all without waiting, and return once each has been acknowledged."""
        lines = [encode(*request) for request in requests]
        sender = threading.Thread(target=self.socket.sendall, args=[b"".join(lines)], daemon=True)
        sender.start()
        for _ in lines:
            self.result()
        sender.join()
