"""Two daemons that changed while apart."""

import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import Daemon, hold_at_the_door, let_in
from benchmarks.rpc import applying
from benchmarks.workloads.collection import FORGETFUL

DIFFERENCES = 10


def reunite(source: Daemon, stopped: Daemon) -> float:
    """Return the seconds from connecting until each has on disk what the other had."""
    meters.at_rest([source.pid], 0.3)
    hold_at_the_door(stopped, source.pid)
    start = time.monotonic()
    let_in(source.pid)
    stopped.wait()
    return time.monotonic() - start


def write_each(daemon: Daemon, doc: str, content: dict[str, str]) -> None:
    daemon.rpc.pipeline(applying(doc, "add", f"/{key}", value=content[key]) for key in content)


def write_and_settle(daemon: Daemon, doc: str, content: dict[str, str]) -> None:
    """A device that has been apart for a while has folded its writes into pages."""
    write_each(daemon, doc, content)
    daemon.root()


def log_is_empty(daemon: Daemon) -> bool:
    """Look at a copy of the store, since the daemon locks its own."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        copy = shutil.copytree(daemon.home / "spaces", Path(folder, "spaces"))
        [store] = copy.glob("*.db")
        with closing(sqlite3.connect(store)) as database:
            try:
                return database.execute("SELECT count(*) FROM log").fetchone() == (0,)
            except sqlite3.DatabaseError:  # it was copied in the middle of a write
                return False


def repair(cell: Cell) -> None:
    source, content = Daemon("a", **FORGETFUL).start(), inputs.entries(cell.size)
    source.rpc.call("put", doc="doc", value=content)
    other = source.follower("b")
    for _ in cell.rounds():
        other.stop()
        changes = {key: inputs.value() for key in inputs.rng.sample(list(content), DIFFERENCES)}
        write_each(source, "doc", changes)
        meters.until(lambda: log_is_empty(source), pause=0.5)
        wire = meters.wire_bytes()
        cell.emit("time", reunite(source, other), "s")
        cell.emit("wire", meters.wire_bytes() - wire, "B")
        content.update(changes)
    check(other.rpc.get("doc"), content, "the repaired document")


def offline_merge(cell: Cell) -> None:
    """Each edit is a transaction that writes a new key; the two authors' keys alternate."""
    first, keys = Daemon("a").start(), [inputs.key(i) for i in range(2 * cell.size)]
    second = first.follower("b")
    second.stop()
    write_each(first, "received", inputs.entries(cell.size))
    cell.emit("receive", reunite(first, second), "s")

    second.root()
    second.stop()
    write_and_settle(first, "adopted", inputs.entries(cell.size))
    cell.emit("receive_pages", reunite(first, second), "s")

    ours, theirs = ({key: inputs.value() for key in keys[side::2]} for side in (0, 1))
    first.stop()
    write_and_settle(second, "merged", theirs)
    second.stop()
    write_and_settle(first.start(), "merged", ours)
    cell.emit("merge", reunite(first, second), "s")
    for daemon in (first, second):
        check(daemon.rpc.get("merged"), ours | theirs, "the merged document")
