"""How much work requests take, counted in the socket's real handlers."""

import itertools
import json
import threading
from types import SimpleNamespace

import pytest
import trio

from crdtd.api import pipelining, server
from crdtd.api.connection import Connection
from crdtd.document.document import Document
from crdtd.lattice.cells import Cells
from crdtd.replica import opening, past
from crdtd.replica.replica import Replica
from crdtd.space import Space
from crdtd.space.engine import Engine
from tests.core.devices import Device, value_of


@pytest.fixture
def space(monkeypatch):
    monkeypatch.setattr(pipelining, "monotonic", lambda: 0)
    space = Space(None, "device", history=1e9, base_window=1e9)
    space.set_members({"device": "admin"}, b"")
    return space


class App:
    def __init__(self, space):
        self.output = []
        self.connection = Connection(None, SimpleNamespace(space=lambda alias: space))
        self.connection.send, self.connection.flush = self.output.append, lambda: None

    def send(self, *requests):
        lines = [json.dumps({"id": 1, "method": m, "params": p}).encode() for m, p in requests]
        self.output.clear()
        trio.run(server._answer_all, self.connection, lines, None)
        return [json.loads(line).get("result") for line in b"".join(self.output).splitlines()]

    def get(self, **params):
        return self.send(("get", {"doc": "doc", **params}))[0]["value"]


def apply(op, path, base=None, **fields):
    return "apply", {"doc": "doc", "base": base, "ops": [{"op": op, "path": path, **fields}]}


def calls(monkeypatch, owner, name):
    """Return a list that gets the thread of each call."""
    threads, original = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *args: threads.append(threading.current_thread()) or original(*args)
    )
    return threads


def stale_base(space, app):
    [written] = app.send(apply("splice", "/t", at=0, insert="[]"))
    App(space).send(apply("splice", "/t", at=0, insert="X"))
    return written["version"]


def test_pipelined_writes_with_a_stale_base_share_commits(space, monkeypatch):
    base = stale_base(space, app := App(space))
    typing = [apply("splice", "/t", base, at=1 + n, insert=str(n % 10)) for n in range(100)]
    refused, fresh = apply("splice", "/t", base, at=999), apply("splice", "/t", at=1, insert="Y")
    commits = calls(monkeypatch, Replica, "_commit")
    decoded = calls(monkeypatch, pipelining, "_decode_apply")
    replies = app.send(*typing[:50], refused, *typing[50:], fresh)
    assert len(commits) == 3
    assert len(decoded) < 10
    assert replies.index(None) == 50
    assert app.get(path="/t") == f"XY[{'0123456789' * 10}]"
    assert app.get(path="/t", at=replies[2]["version"]) == "X[012]"


def test_a_view_is_kept_after_its_client_wrote_without_a_base(space, monkeypatch):
    base = stale_base(space, app := App(space))
    [newer] = app.send(apply("splice", "/t", at=1, insert="a"))
    built = calls(monkeypatch, past, "cells_at")
    for _ in range(5):
        app.send(apply("splice", "/t", base, at=2, insert="b"))
    assert len(built) == 1
    app.send(apply("splice", "/t", newer["version"], at=0, delete=1))
    assert app.get(path="/t") == "a[bbbbb]"


def test_a_write_on_an_old_base_does_not_search_its_clients_earlier_writes(space):
    app, steps = App(space), []
    base = app.send(apply("splice", "/t", at=0, insert="[]"))[0]["version"]
    space.replica.database._connection.set_progress_handler(lambda: steps.append(1), 1)

    def cost():
        steps.clear()
        app.send(apply("splice", "/t", base, at=1, insert="a"))
        return len(steps)

    costs = [cost() for _ in range(200)]
    assert min(costs[-10:]) <= min(costs[10:20])
    App(space).send(apply("splice", "/t", at=0, insert="X"))
    app.send(apply("splice", "/t", base, at=0, delete=201))
    assert app.get(path="/t") == "X]"


def test_refused_requests_do_not_each_decode_all_that_follow(space, monkeypatch):
    decoded = calls(monkeypatch, pipelining, "_decode_apply")
    assert App(space).send(*[apply("remove", "/missing")] * 100) == [None] * 100
    assert len(decoded) <= 200


def test_a_run_of_slow_writes_lets_other_clients_in(space, monkeypatch):
    monkeypatch.setattr(pipelining, "monotonic", itertools.count(step=0.001).__next__)
    app = App(space)
    app.send(*(apply("splice", "/list", at=0, insert=[n]) for n in range(200)))
    assert space.replica.number >= 200 * 0.001 / (2 * pipelining._MAX_BURST_SECONDS)
    assert app.get(path="/list") == [*range(200)][::-1]


@pytest.fixture
def pruned(space, monkeypatch):
    """A device whose document has had many removals. The space holds it too, but not open."""
    monkeypatch.setattr(opening, "_FEW_MARKS", 50)
    device = Device(1, watched=False)
    device.put({f"k{n}": {"v": 0} for n in range(200)})
    device.put({f"k{n}": {"v": 1} for n in range(200)})
    device.put({f"k{n}": {"v": 1} for n in range(2)})
    trio.run(deliver, device, space)
    return device


async def deliver(device, space):
    Device.pull(SimpleNamespace(replica=space.replica, deltas=[]), device)


@pytest.mark.parametrize(
    "requests",
    [[("get", {"doc": "doc", "path": "/k0"})], [apply("add", "/k0/v", value=2)] * 3],
    ids=["read", "writes"],
)
def test_an_outline_is_built_off_the_event_loop(space, pruned, requests, monkeypatch):
    reads = calls(monkeypatch, Cells, "get")
    assert all(App(space).send(*requests))
    assert reads.count(threading.main_thread()) < 100 < len(reads)


def test_a_document_catches_up_with_what_came_while_it_was_opened(space, pruned, monkeypatch):
    in_thread = Engine.in_thread

    async def interrupted(engine, work):
        result = await in_thread(engine, work)
        pruned.apply({"op": "move", "from": "/k0", "path": "/k1/inner"})
        await deliver(pruned, space)
        return result

    monkeypatch.setattr(Engine, "in_thread", interrupted)
    app = App(space)
    app.send(apply("add", "/k1/inner/v", value=2))
    assert app.get() == {"k1": {"v": 1, "inner": {"v": 2}}}
    assert value_of(Document(space.replica.state().cells("doc"))) == app.get()
