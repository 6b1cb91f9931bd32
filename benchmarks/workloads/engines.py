"""The same jobs for a CRDT library alone: no network or disk is in any timing."""

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.process import DriverProcess
from benchmarks.workloads.compared import WARM_UP_WRITES


def start_engine(cell: Cell) -> DriverProcess:
    return DriverProcess(cell, "engine")


def latency(cell: Cell) -> None:
    writes = [(inputs.key(i % 10), inputs.value()) for i in range(WARM_UP_WRITES + cell.size)]
    seconds = start_engine(cell).call("relay", writes)[WARM_UP_WRITES:]
    cell.emit("relayed_p50", meters.percentile(seconds, 50), "s")
    cell.emit("relayed_p99", meters.percentile(seconds, 99), "s")


def throughput(cell: Cell) -> None:
    engine = start_engine(cell)
    engine.call("edit", "put", [[inputs.entries(1000)]])
    writes = [(inputs.key(i % 1000), inputs.value()) for i in range(cell.size)]
    cell.measuring()
    seconds = engine.call("edit", "put", [[dict([write])] for write in writes])
    cell.emit("local_rate", cell.size / seconds, "/s")
    cell.measuring()
    cell.emit("relayed_rate", cell.size / sum(start_engine(cell).call("relay", writes)), "/s")


def save_map(cell: Cell) -> tuple[str, str]:
    """Build and save the document; return its last key and value."""
    engine, content = start_engine(cell), inputs.entries(cell.size)
    engine.call("edit", "put", [[content]])
    cell.emit("saved", engine.call("save"), "B")
    engine.stop()
    return content.popitem()


def load(cell: Cell, key: str | None, wanted: str) -> None:
    engine = start_engine(cell)
    seconds, got = engine.call("load", key)
    check(got, wanted, "the loaded document")
    cell.emit("time", seconds, "s")
    cell.emit("memory", meters.memory(engine.pid), "memory")
    engine.stop()


def reopen(cell: Cell) -> None:
    key, value = save_map(cell)
    for _ in cell.rounds():
        load(cell, key, value)


def text_size(cell: Cell) -> None:
    engine, (patches, text) = start_engine(cell), inputs.keystrokes(cell.size)
    cell.emit("replay", engine.call("edit", "splice", patches), "s")
    cell.emit("saved", engine.call("save"), "B")
    load(cell, None, text)
