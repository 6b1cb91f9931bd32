"""The limits that the manual states, and what it costs when someone stalls."""

import json
import random
import re
import resource
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from crdtd.api.registry import METHODS
from crdtd.api.rpc import MAX_LINE_BYTES
from crdtd.api.server import MAX_CLIENTS
from crdtd.document.paths import MAX_DEPTH
from crdtd.errors import TooLarge
from crdtd.testing.daemon import eventually
from tests.faults.stores import everything, incr, keys, store_of

soak = pytest.mark.soak


def megabytes(daemon, field="VmRSS"):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def raw(daemon):
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(str(daemon.socket))
    sock.settimeout(60)
    with sock:
        return sock.makefile("rwb")


def line(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def ask(stream, request):
    stream.write(request + b"\n")
    stream.flush()
    return json.loads(stream.readline())


def nested(depth, leaf=1):
    return leaf if not depth else {"k": nested(depth - 1, leaf)}


def test_nesting_up_to_the_limit_syncs_and_a_merge_may_pass_it(cluster, pair):
    a, b = pair
    a.call("put", doc="deep", value=nested(MAX_DEPTH))
    with pytest.raises(TooLarge):
        a.call("put", doc="deeper", value=nested(MAX_DEPTH + 1))
    a.call("put", doc="merged", value={name: nested(100, {}) for name in "xyz"})
    cluster.settle()
    cluster.partition([a])
    for daemon, (source, target) in zip(pair, ("xy", "yz"), strict=True):
        ops = [{"op": "move", "from": f"/{source}", "path": f"/{target}{'/k' * 20}/moved"}]
        daemon.call("apply", doc="merged", ops=ops)
    cluster.heal()
    cluster.settle()
    assert everything(a) == everything(b) and everything(b)["deep"] == nested(MAX_DEPTH)
    assert list(everything(b)["merged"]) == ["z"]


def test_past_a_limit_the_refusal_is_cheap_and_the_connection_lives(daemon):
    before = megabytes(daemon)
    with raw(daemon) as stream:
        bottomless = line("put", doc="d", value="?").replace(b'"?"', b"[" * 10**6 + b"]" * 10**6)
        assert ask(stream, bottomless)["error"]["data"]["kind"] == "too_large"
        for _ in range(3 * MAX_LINE_BYTES >> 20):
            stream.write(b"x" * (1 << 20))
        assert ask(stream, b"")["error"]["data"]["kind"] == "too_large"
        assert ask(stream, b" " * (MAX_LINE_BYTES + 1))["error"]["data"]["kind"] == "too_large"
        for digits, padding in ((4250, 0), (5000, 0), (5000, 2 << 20)):
            long = line("put", doc="d", value=["?", " " * padding]).replace(b'"?"', b"9" * digits)
            assert ask(stream, long)["error"]["data"]["kind"] == "too_large"
        assert ask(stream, line("list"))["result"]["docs"] == []
    assert megabytes(daemon, "VmHWM") - before < 1.5 * (MAX_LINE_BYTES >> 20)


@pytest.mark.parametrize("count", [1000, pytest.param(MAX_CLIENTS - 8, marks=soak)])
def test_many_clients_each_watch_and_write(daemon, count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        streams = [stack.enter_context(raw(daemon)) for _ in range(count)]
        for stream in streams:
            assert "result" in ask(
                stream, line("apply", doc="n", ops=[{"op": "incr", "path": "/n"}])
            )
            assert "result" in ask(stream, line("watch", doc="news"))
        daemon.call("put", doc="news", value="for all")
        assert all(b"for all" in stream.readline() for stream in streams)
    assert everything(daemon)["n"] == {"n": count}


def churn(client, rng, count, size):
    for number in range(count):
        reply = client.pipeline.put(f"doc{number % 50}", rng.randbytes(size // 2).hex())
        if number % 200 == 199:
            reply.result()
    client.flush()


@pytest.mark.parametrize("count", [4000, pytest.param(100_000, marks=soak)])
def test_a_frozen_watcher_and_a_frozen_peer_cost_bounded_memory(cluster, pair, count):
    (a, b), rng, size = pair, random.Random(0), max(2000, 80_000_000 // count)
    frozen, seen = a.client(), {}
    frozen.watch_prefix("", on_change=lambda change: seen.update({change.doc: change}))
    one = frozen.watch("doc7", on_change=lambda change: None)
    b.freeze()
    writer = a.client()
    churn(writer, rng, count // 4, size)
    before = megabytes(a)
    churn(writer, rng, count - count // 4, size)
    wal = Path(f"{store_of(a)}-wal").stat().st_size / 2**20
    print(
        f"{count * size / 1e6:.0f} MB written: {before:.0f} to {megabytes(a):.0f} MB, WAL {wal:.0f}"
    )
    assert megabytes(a) - before < 40 and wal < 40
    b.thaw()
    cluster.settle()
    frozen.run_until(
        lambda: len(seen) == 50 and one.value == b.call("get", doc="doc7")["value"], 60
    )


def mangled(rng, request):
    data = bytearray(request)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 6])] = rng.choice([rng.randbytes(1), b"", *JUNK])
    return bytes(data).replace(b"\n", b" ")


JUNK = [b"null", b"1e999", b"-1", b"\\ud800", b"\\u0000", b"[", b"{}", b'"', b"9" * 30, b"~", b"/"]
ODD = [None, True, -1, 2**64, 1.5, "", "/", "/-", "/l/9", "~", "\0", "a:b", "1-00000000", [], {}]
REQUESTS = [
    ("put", {"doc": "d", "value": {"l": [1, {}], "s": "x"}, "path": "", "type": "map"}),
    ("get", {"doc": "d", "path": "/l/0", "types": True}),
    ("get", {"doc": "d", "at": "0-00000000"}),
    ("list", {"prefix": "d", "path": "/l", "after": "a", "limit": 2}),
    ("anchor", {"doc": "d", "path": "/t", "at": 0}),
    ("locate", {"doc": "d", "anchor": "AAAA"}),
    ("conflicts", {"doc": "d"}),
    ("delete", {"doc": "d", "seq": 1}),
    ("backup.write", {"data": "AAAA"}),
    ("import", {"space": "personal", "into": "personal"}),
    ("backup.restore", {"doc": "d"}),
    ("apply", {"op": "splice", "path": "/t", "at": 0, "delete": 0, "insert": "é😀"}),
    ("apply", {"op": "move", "from": "/l/0", "path": "/l/1"}),
    ("apply", {"op": "ensure", "path": "/e", "type": "set", "value": [1]}),
    ("apply", {"op": "incr", "path": "/n", "by": 2}),
    ("apply", {"op": "resolve", "path": "/s", "keep": "1"}),
]


# Each batch has a fresh daemon. Its puts replace thousands of containers, which stay for a base
# window, and every `list` and `conflicts` that opens the document anew has to pass them all.
LONG_FUZZ = [
    pytest.param(range(first, first + 20_000), id=f"from-{first}", marks=soak)
    for first in range(0, 200_000, 20_000)
]


@pytest.mark.parametrize("seeds", [pytest.param(range(2000), id="short"), *LONG_FUZZ])
def test_every_mangled_line_gets_one_proper_answer(daemon, seeds):
    assert {method for method, _ in REQUESTS} <= METHODS.keys()
    with raw(daemon) as stream:
        for seed in seeds:
            rng = random.Random(seed)
            method, params = rng.choice(REQUESTS)
            if oddly := rng.random() < 0.6:
                params = params | {rng.choice([*params]): rng.choice(ODD)}
            request = line(method, **({"doc": "d", "ops": [params]} if "op" in params else params))
            stream.write((request if oddly else mangled(rng, request)) + b"\n")
            stream.write(b'{"id": "next", "method": "hello"}\n')
            stream.flush()
            replies = []
            while (reply := json.loads(stream.readline())).get("id") != "next":
                replies.append(reply)
            # A line that lost its id is a notification, and gets no answer.
            assert len(replies) == 1 or not (oddly or replies), seed
            assert all(
                "result" in r or r["error"]["data"]["kind"] != "internal" for r in replies
            ), seed
    assert "Traceback" not in daemon.log and "A request failed" not in daemon.log
    assert daemon.call("verify")["intact"]


def survives_sync_and_restart(cluster, pair, value):
    a, b = pair
    a.client(timeout=600).put("big", value)
    a.client(timeout=600).wait()
    b.restart()
    assert b.client(timeout=600).get("big") == value
    print(f"peak: {megabytes(a, 'VmHWM'):.0f} MB writing")


@soak
@pytest.mark.parametrize("shape", ["string", "records", "map", "list"])
def test_the_largest_values(cluster, pair, shape):
    rng = random.Random(0)
    value = {
        "string": lambda: rng.randbytes(32 << 20).hex(),
        "records": lambda: {key: rng.randbytes(512).hex() for key in keys(1 << 16)},
        "map": lambda: keys(10**6),
        "list": lambda: list(range(10**6)),
    }[shape]()
    survives_sync_and_restart(cluster, pair, value)


@soak
def test_memory_levels_off_while_a_hundred_thousand_documents_arrive(cluster, pair):
    a, b = pair
    writer, memory = a.client(), []
    for number in range(100_000):
        reply = writer.pipeline.put(f"doc{number}", {"n": number, "tags": ["x"]})
        if number % 1000 == 999:
            reply.result()
        if number % 25_000 == 24_999:
            writer.wait()
            memory.append(round(megabytes(b)))
    cluster.settle()
    b.stop()
    started = time.monotonic()
    b.launch()
    assert eventually(b.socket.exists) and b.client().get("doc99999")["n"] == 99_999
    print(f"receiver: {memory} MB; first read {time.monotonic() - started:.1f} s after launch")
    assert b.call("status")["spaces"][0]["docs"] == 100_000
    assert max(memory) - memory[0] < 10


def bytes_read_by_a_start(daemon):
    daemon.stop()
    daemon.launch()
    assert eventually(daemon.socket.exists) and daemon.client().get("doc7")
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{daemon.process.pid}/io").read_text())[1])


@pytest.mark.parametrize("count", [4000, pytest.param(100_000, marks=soak)])
def test_a_start_reads_no_more_for_many_documents_than_for_ten(daemon, count):
    rng, read = random.Random(0), []
    for numbers in (range(10), range(10, count)):
        with daemon.client() as writer:
            for number in numbers:
                reply = writer.pipeline.put(f"doc{number}", rng.randbytes(500).hex())
                if number % 1000 == 999:
                    reply.result()
            writer.flush()
        daemon.call("status")  # folds the log
        read.append(bytes_read_by_a_start(daemon))
    print(f"read at the start: {read} bytes")
    assert read[1] - read[0] < 500_000


@soak
def test_an_idle_daemon_with_a_member_off_writes_and_logs_nothing(cluster):
    a, b, off = cluster.paired(3)
    incr(a)
    cluster.settle()
    off.stop()
    time.sleep(20)

    def traces():
        return {p: p.stat().st_mtime_ns for d in (a, b) for p in d.home.rglob("*") if p.is_file()}

    before = traces()
    time.sleep(600)
    assert traces() == before
