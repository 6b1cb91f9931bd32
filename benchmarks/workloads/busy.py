"""How long a small request waits while the daemon does a large job for someone else."""

import itertools
import multiprocessing
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import Daemon, hold_at_the_door, let_in
from benchmarks.rpc import Rpc, applying

INTERVAL = 0.005


def probe(socket: Path, harness: Connection) -> None:
    """Write and read in turn until told to stop; send back how long each answer took.

    Requests leave on a fixed beat, answered or not. If each waited for the one before, a stall of
    a second would count as a single slow request.
    """
    rpc, sent_at = Rpc(socket), queue.SimpleQueue()
    small = [applying("small", "incr", "/count"), ("get", {"doc": "small"})]

    def send_on_the_beat() -> None:
        for request in itertools.cycle(small):
            sent_at.put(time.monotonic())
            rpc.send(request)
            if harness.poll(INTERVAL):
                break
        sent_at.put(None)

    harness.send("started")
    threading.Thread(target=send_on_the_beat).start()
    seconds = []
    for start in iter(sent_at.get, None):
        rpc.result()
        seconds.append(time.monotonic() - start)
    harness.send(seconds)


@contextmanager
def probing(cell: Cell, job: str, *daemons: Daemon) -> Iterator[None]:
    """Report the worst daemon. Probes are processes, so that the harness cannot delay them."""
    pipes = []
    for daemon in daemons:
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=probe, args=(daemon.socket, theirs), daemon=True).start()
        theirs.close()
        ours.recv()
        pipes.append(ours)
    cell.measuring()
    start = time.monotonic()
    yield
    cell.emit(f"{job}_time", time.monotonic() - start, "s")
    for pipe in pipes:
        pipe.send("stop")
    waits = [pipe.recv() for pipe in pipes]
    cell.emit(f"{job}_p99", max(meters.percentile(seconds, 99) for seconds in waits), "s")
    cell.emit(f"{job}_max", max(map(max, waits)), "s")


def busy(cell: Cell) -> None:
    source, content = Daemon("a").start(), inputs.entries(cell.size)
    other = source.follower("b")
    other.stop()
    with probing(cell, "put", source):
        source.rpc.call("put", doc="doc", value=content)
    with probing(cell, "get", source):
        value = source.rpc.get("doc")
    check(value, content, "the document")
    hold_at_the_door(other, source.pid)
    with probing(cell, "repair", source, other):
        let_in(source.pid)
        other.wait()
    last = inputs.key(cell.size - 1)
    check(other.rpc.get("doc", path=f"/{last}"), content[last], "the last key")
