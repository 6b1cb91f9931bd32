"""Small edits to large values, and reading the past."""

import statistics
from collections.abc import Callable

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import CHECKPOINT_SECONDS, Daemon
from benchmarks.rpc import Rpc, applying

SMALL = 1000  # characters or items
INSERTS = 200
OLD_VERSION_EDITS = 1000
READS = 20


def insert(rpc: Rpc, doc: str, model: list, piece: str | list) -> float:
    """Insert at a random place, here and in the model; return the seconds until acknowledged."""
    at = inputs.rng.randrange(len(model))
    model[at:at] = piece
    return meters.timed(rpc.ask, applying(doc, "splice", "", at=at, insert=piece))


def emit_inserts(cell: Cell, rpc: Rpc, small: list, large: list, piece: str | list) -> None:
    """The two documents take turns, so that both meet the same conditions."""
    pairs = [
        (insert(rpc, "small", small, piece), insert(rpc, "large", large, piece))
        for _ in range(INSERTS)
    ]
    for metric, seconds in zip(("small_insert", "insert"), zip(*pairs, strict=True), strict=True):
        cell.emit(metric, statistics.median(seconds), "s")


def big_text(cell: Cell) -> None:
    book, daemon = inputs.moby_dick(cell.size), Daemon("a").start()
    rpc, small, large = daemon.rpc, list(book[:SMALL]), list(book)
    rpc.call("put", doc="small", value=book[:SMALL], type="text")
    insert(rpc, "small", small, "x")
    before = meters.memory(daemon.pid)
    rpc.call("put", doc="large", value=book, type="text")
    meters.quiet([daemon.pid], 0.3)
    emit_inserts(cell, rpc, small, large, "x")
    cell.emit("added_memory", meters.memory(daemon.pid) - before, "B")
    check(rpc.get("large"), "".join(large), "the text")


def big_list(cell: Cell) -> None:
    daemon = Daemon("a").start()
    rpc, small, large = daemon.rpc, list(range(SMALL)), list(range(cell.size))
    rpc.call("put", doc="small", value=small)
    rpc.call("put", doc="large", value=large)
    meters.quiet([daemon.pid], CHECKPOINT_SECONDS)
    for _ in cell.rounds():
        emit_inserts(cell, rpc, small, large, [-1])
    check(rpc.get("large"), large, "the list")


def read_seconds(read: Callable[[], object], wanted: object) -> float:
    check(read(), wanted, "the version read")
    return statistics.median(meters.timed(read) for _ in range(READS))


def old_version(cell: Cell) -> None:
    daemon, old = Daemon("a").start(), inputs.entries(cell.size)
    rpc, current = daemon.rpc, dict(old)
    version = rpc.call("put", doc="doc", value=old)["version"]
    for key in inputs.rng.choices(list(old), k=OLD_VERSION_EDITS):
        current[key] = inputs.value()
        rpc.ask(applying("doc", "add", f"/{key}", value=current[key]))
    meters.quiet([daemon.pid], CHECKPOINT_SECONDS)
    for _ in cell.rounds():
        cell.emit("current", read_seconds(lambda: rpc.get("doc"), current), "s")
        cell.emit("old", read_seconds(lambda: rpc.get("doc", at=version), old), "s")
