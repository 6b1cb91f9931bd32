"""Small edits to large values, and reading the past."""

import statistics
from collections.abc import Callable

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import Daemon
from benchmarks.rpc import Rpc, applying

SMALL = 1000  # characters or items
INSERTS = 200
OLD_VERSION_EDITS = 1000
READS = 20


def insert_seconds(rpc: Rpc, doc: str, model: list, piece: str | list) -> float:
    """Insert at random places, one acknowledged request at a time; return the median."""
    seconds = []
    for _ in range(INSERTS):
        at = inputs.rng.randrange(len(model))
        seconds.append(meters.timed(rpc.ask, applying(doc, "splice", "", at=at, insert=piece)))
        model[at:at] = piece
    return statistics.median(seconds)


def big_text(cell: Cell) -> None:
    book, daemon = inputs.moby_dick(cell.size), Daemon("a").start()
    rpc, model = daemon.rpc, list(book)
    rpc.call("put", doc="small", value=book[:SMALL], type="text")
    cell.emit("small_insert", insert_seconds(rpc, "small", model[:SMALL], "x"), "s")
    before = meters.memory(daemon.pid)
    rpc.call("put", doc="book", value=book, type="text")
    meters.quiet([daemon.pid], 0.3)
    cell.emit("insert", insert_seconds(rpc, "book", model, "x"), "s")
    cell.emit("added_memory", meters.memory(daemon.pid) - before, "B")
    check(rpc.get("book"), "".join(model), "the text")


def big_list(cell: Cell) -> None:
    daemon, model = Daemon("a").start(), list(range(cell.size))
    rpc, small = daemon.rpc, list(range(SMALL))
    rpc.call("put", doc="small", value=small)
    rpc.call("put", doc="list", value=model)
    meters.quiet([daemon.pid])
    for _ in cell.rounds():
        cell.emit("small_insert", insert_seconds(rpc, "small", small, [-1]), "s")
        cell.emit("insert", insert_seconds(rpc, "list", model, [-1]), "s")
    check(rpc.get("list"), model, "the list")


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
    meters.quiet([daemon.pid])
    for _ in cell.rounds():
        cell.emit("current", read_seconds(lambda: rpc.get("doc"), current), "s")
        cell.emit("old", read_seconds(lambda: rpc.get("doc", at=version), old), "s")
