import itertools
import json
import socket

import pytest

from crdtd.testing.cluster import Cluster

_names = itertools.count()


@pytest.fixture(scope="module")
def shared():
    """Three paired daemons for a whole module. Each test uses its own document."""
    with Cluster() as cluster:
        cluster.paired(["a", "b", "c"])
        yield cluster


@pytest.fixture
def doc():
    return f"doc{next(_names)}"


class Line:
    """A bare connection, as any language would make."""

    def __init__(self, daemon):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(str(daemon.socket))
        self._lines = self.socket.makefile("rb")
        self.notifications = []

    def send(self, *requests):
        lines = [{"jsonrpc": "2.0", "id": 1, "method": m, "params": p} for m, p in requests]
        self.socket.sendall("".join(json.dumps(line) + "\n" for line in lines).encode())

    def reply(self):
        while "id" not in (message := json.loads(self._lines.readline())):
            self.notifications.append(message["params"])
        return message

    def call(self, method, **params):
        self.send((method, params))
        message = self.reply()
        assert "result" in message, message
        return message["result"]

    def refusal(self, method, **params):
        self.send((method, params))
        return self.reply()["error"]["data"]["kind"]

    def notification(self):
        return (
            self.notifications.pop(0)
            if self.notifications
            else json.loads(self._lines.readline())["params"]
        )

    def close(self):
        self._lines.close()
        self.socket.close()


@pytest.fixture
def connect():
    lines = []
    yield lambda daemon: lines.append(Line(daemon)) or lines[-1]
    for line in lines:
        line.close()


@pytest.fixture
def line(shared, connect):
    return connect(shared.daemons[0])
