"""Writing under strain: all over a large document, from many devices, after many restarts."""

import base64
import statistics
import time

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import CHECKPOINT_SECONDS, PORT, Daemon
from benchmarks.rpc import applying

KEYS_PER_WRITE = 10  # a round of random writes touches about a tenth of the keys
MESH_WRITES = 10  # by each device
MESH_VALUE_BYTES = 8000  # large, so that the bytes tell of repeated deltas rather than of gossip
TIMED_WRITES = 300


def random_writes(cell: Cell) -> None:
    daemon, content = Daemon("a").start(), inputs.entries(cell.size)
    daemon.rpc.call("put", doc="doc", value=content)
    meters.quiet([daemon.pid])
    for _ in cell.rounds():
        keys = inputs.rng.choices(list(content), k=cell.size // KEYS_PER_WRITE)
        writes = [(key, inputs.value()) for key in keys]
        requests = [applying("doc", "add", f"/{key}", value=value) for key, value in writes]
        seconds = meters.timed(daemon.rpc.pipeline, requests)
        seconds += meters.timed(daemon.root)  # which takes a checkpoint
        cpu = meters.cpu_seconds(daemon.pid)
        meters.quiet([daemon.pid], CHECKPOINT_SECONDS)
        seconds += meters.cpu_seconds(daemon.pid) - cpu
        cell.emit("rate", len(writes) / seconds, "/s")
        content.update(writes)
    check(daemon.rpc.get("doc"), content, "the document")


def await_agreement(daemons: list[Daemon]) -> None:
    """So many keep-alives never leave the wire quiet, so ask the daemons."""
    meters.until(lambda: len({daemon.root() for daemon in daemons}) == 1, pause=0.5)
    time.sleep(CHECKPOINT_SECONDS)  # for late copies, and the gossip that follows a checkpoint


def bytes_per_delta(daemons: list[Daemon], doc: str) -> list[float]:
    """Let all write at once; return what each received for every delta that the others made."""
    await_agreement(daemons)
    before = [daemon.received_bytes() for daemon in daemons]
    for index in range(MESH_WRITES):
        for daemon in daemons:
            value = base64.b64encode(inputs.rng.randbytes(MESH_VALUE_BYTES)).decode()
            daemon.rpc.send(applying(doc, "add", f"/{daemon.name}-{index}", value=value))
        for daemon in daemons:
            daemon.rpc.result()
    await_agreement(daemons)
    check(len(daemons[-1].rpc.get(doc)), len(daemons) * MESH_WRITES, "the number of keys")
    deltas = (len(daemons) - 1) * MESH_WRITES
    return [
        (daemon.received_bytes() - earlier) / deltas
        for daemon, earlier in zip(daemons, before, strict=True)
    ]


def mesh(cell: Cell) -> None:
    """A delta's size is what it costs between two devices, where nothing can arrive twice."""
    daemons = [Daemon("d0").start()]

    def grow(count: int) -> None:
        for index in range(len(daemons), count):
            daemon = Daemon(f"d{index}", PORT + index, tuple(range(PORT, PORT + index)))
            daemons.append(daemon.start().join(daemons[0]))

    grow(2)
    once = min(bytes_per_delta(daemons, "pair"))
    grow(cell.size)
    cell.emit("deliveries", max(bytes_per_delta(daemons, "mesh")) / once, "times")


def emit_write_costs(cell: Cell, prefix: str, writer: Daemon, other: Daemon) -> None:
    def write() -> float:
        return meters.timed(writer.rpc.ask, applying("doc", "add", "/key", value=inputs.value()))

    for _ in cell.rounds():
        write()  # the first after a start introduces a new replica
        writer.wait()
        received = other.received_bytes()
        cell.emit(f"{prefix}time", statistics.median(write() for _ in range(TIMED_WRITES)), "s")
        writer.wait()
        cell.emit(f"{prefix}bytes", (other.received_bytes() - received) / TIMED_WRITES, "B")


def restarts(cell: Cell) -> None:
    other = Daemon("a").start()
    writer = other.follower("b")
    emit_write_costs(cell, "first_", writer, other)
    for _ in range(cell.size):
        cell.measuring()
        writer.stop()
        writer.start().rpc.ask(applying("doc", "incr", "/starts"))
    emit_write_costs(cell, "", writer, other)
    check(other.rpc.get("doc", path="/starts"), cell.size, "the count of starts")
