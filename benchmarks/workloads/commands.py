"""The command line: its start-up, and `crdtd mirror` between two daemons."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import Daemon

IMPORT_TRIO = [sys.executable, "-c", "import trio"]
POLL_SECONDS = 0.002  # as for Syncthing's files


def cli_start(cell: Cell) -> None:
    daemon = Daemon("a").start()
    daemon.rpc.call("put", doc="doc", value={"key": 1})
    check(daemon.cli("get", "doc", "/key").strip(), b"1", "the printed value")
    for _ in cell.rounds():
        runs = range(cell.size)
        python = [meters.timed(subprocess.check_output, IMPORT_TRIO) for _ in runs]
        command = [meters.timed(daemon.cli, "get", "doc", "/key") for _ in runs]
        cell.emit("import_trio", statistics.median(python), "s")
        cell.emit("get", statistics.median(command), "s")


class MirroredFile:
    """One text file, mirrored on two daemons."""

    def __init__(self, text: str) -> None:
        first = Daemon("a").start()
        second = first.follower("b")
        self.here, self.there = Path("here/file.md").resolve(), Path("there/file.md").resolve()
        self.pids = [first.pid, second.pid]
        for daemon, file in ((first, self.here), (second, self.there)):
            file.parent.mkdir()
            file.write_text(text)
            self.pids.append(daemon.launch("mirror", "doc", str(file)).pid)
            meters.until(lambda: second.rpc.call("list")["docs"])
        meters.quiet(self.pids)

    def save(self, text: str) -> float:
        """Save by rename; return the seconds until the other file holds the text."""
        draft, wanted = Path("draft"), text.encode()
        draft.write_bytes(wanted)
        start = time.monotonic()
        os.replace(draft, self.here)
        meters.until(lambda: self.there.read_bytes() == wanted, POLL_SECONDS)
        return time.monotonic() - start


def with_line_changed(lines: list[str]) -> str:
    lines[inputs.rng.randrange(len(lines))] = f"Call me {inputs.value()}, said the line.\n"
    return "".join(lines)


def mirror_saves(cell: Cell) -> None:
    lines = [f"{inputs.value()}\n" for _ in range(100)]
    file = MirroredFile("".join(lines))
    for _ in cell.rounds():
        seconds = [file.save(with_line_changed(lines)) for _ in range(cell.size)]
        cell.emit("p50", meters.percentile(seconds, 50), "s")
        cell.emit("max", max(seconds), "s")


def mirror_book(cell: Cell) -> None:
    lines = inputs.moby_dick(cell.size).splitlines(keepends=True)
    file = MirroredFile("".join(lines))
    for _ in cell.rounds():
        wire = meters.wire_bytes()
        cell.emit("time", file.save(with_line_changed(lines)), "s")
        meters.quiet(file.pids, 0.5)
        cell.emit("wire", meters.wire_bytes() - wire, "B")
