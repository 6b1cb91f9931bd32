"""The workloads that every networked system runs, through its driver."""

import resource
import shutil
import subprocess
import sys
import time

from benchmarks import inputs, meters
from benchmarks.cell import Cell, Skipped
from benchmarks.daemon import CHECKPOINT_SECONDS
from benchmarks.process import DriverProcess
from benchmarks.workloads.link import Link, last_keys

WARM_UP_WRITES = 5
SYNCTHING_WRITES = 30  # each takes a quarter of a second
LONE_PAUSE = 0.4
LONGEST_DEBOUNCE = 3
START_UP_WORK = 10
SHORT_REST = 0.3


def warm_link(cell: Cell) -> Link:
    link = Link.in_sync(cell, [inputs.entries(10)])
    for index in range(WARM_UP_WRITES):
        link.set_one(index)
    cell.measuring()
    return link


def latency(cell: Cell) -> None:
    link = warm_link(cell)
    count = min(cell.size, SYNCTHING_WRITES) if cell.system == "syncthing" else cell.size
    seconds = [link.set_one(index) for index in range(count)]
    cell.emit("p50", meters.percentile(seconds, 50), "s")
    cell.emit("p99", meters.percentile(seconds, 99), "s")


def lone_latency(cell: Cell) -> None:
    """Some systems throttle a run of writes but send a lone one at once."""
    link, seconds = warm_link(cell), []
    for index in range(cell.size):
        time.sleep(LONE_PAUSE)
        seconds.append(link.set_one(index))
    cell.emit("p50", meters.percentile(seconds, 50), "s")


def fsync(cell: Cell) -> None:
    if not shutil.which("strace"):
        raise Skipped("strace is not installed")
    link = warm_link(cell)

    def calls() -> dict[str, int]:
        time.sleep(LONGEST_DEBOUNCE)
        return {role: process.sync_calls() for role, process in link.running.items()}

    before = calls()
    for index in range(cell.size):
        link.set_one(index)
    for role, count in calls().items():
        cell.emit(f"{role}_fsyncs", count - before[role], "calls")


def emit_storage(cell: Cell, link: Link) -> None:
    """Report how much longer the store needs to hold what the reader has seen, and its size."""
    cell.preparing()
    cell.emit("store_lag", meters.timed(link.destination.call, "flush"), "s")
    cell.emit("disk", meters.disk_bytes(link.destination.directory), "B")


def throughput(cell: Cell) -> None:
    content = inputs.entries(1000)
    link = Link.in_sync(cell, [content])
    [doc] = link.docs
    transactions = [(doc, {inputs.key(i % 1000): inputs.value()}) for i in range(cell.size)]
    cell.measuring()
    wire = meters.wire_bytes()
    seconds = link.deliver(last_keys(transactions[-1:]), "write", transactions)
    cell.emit("rate", cell.size / seconds, "/s")
    cell.emit("wire", meters.wire_bytes() - wire, "B")
    emit_storage(cell, link)
    for _, update in transactions:
        content.update(update)
    link.check(doc, content)


def text(cell: Cell) -> None:
    patches, final = inputs.keystrokes(cell.size)
    link = Link.in_sync(cell, [{}])
    [doc] = link.docs
    cell.measuring()
    wire = meters.wire_bytes()
    cell.emit("time", link.deliver([(doc, None, final)], "type", doc, patches), "s")
    cell.emit("wire", meters.wire_bytes() - wire, "B")
    emit_storage(cell, link)


def approach(cell: Cell, link: Link) -> tuple[int, float]:
    """Return the byte counter and the clock that a connection is measured from."""
    wire = meters.wire_bytes()
    if start_up := link.approach():
        cell.emit("untimed_start_up", start_up, "s")
    return wire, time.monotonic()


def first_sync(cell: Cell) -> None:
    content = inputs.entries(cell.size)
    link = Link(cell, [content])
    for index in cell.rounds():
        if index:
            link.discard_reader()
        link.start("reader")
        meters.at_rest(link.pids, SHORT_REST if index else CHECKPOINT_SECONDS)
        wire, start = approach(cell, link)
        cell.emit("time", link.attach() - start, "s")
        cell.preparing()
        link.quiet()
        cell.emit("wire", meters.wire_bytes() - wire, "B")
        link.destination.call("flush")
        cell.emit("disk", meters.disk_bytes(link.destination.directory), "B")
        cell.emit("peak_memory", meters.peak_memory(link.reader.pid), "memory")
    link.check(link.docs[0], content)


def store_opening(cell: Cell, home: str) -> float:
    """crdtd opens its store while it starts, so that part of its start is timed apart."""
    command = sys.executable, "-m", "benchmarks.drivers.crdtd_open", home
    return float(subprocess.check_output(command)) if cell.system == "crdtd" else 0


def emit_opening(
    cell: Cell, link: Link, process: DriverProcess, prefix: str = "", spent: float = 0
) -> None:
    start = time.monotonic() - spent
    process.call("open", link.docs)
    cell.emit(f"{prefix}time", process.call("expect", link.wanted) - start, "s")
    # With Syncthing it is the app, not the daemon, that opens the document.
    pid = process.child.pid if cell.system == "syncthing" else process.pid
    cell.emit(f"{prefix}memory", meters.memory(pid), "memory")


def reopen(cell: Cell) -> None:
    content = inputs.entries(cell.size)
    link = Link(cell, [content])
    meters.at_rest(link.pids, CHECKPOINT_SECONDS)
    role = link.source.role
    for _ in cell.rounds():
        link.stop_all()
        spent = store_opening(cell, role)
        cell.emit("untimed_start_up", meters.timed(link.start, role), "s")
        emit_opening(cell, link, link.source, spent=spent)
        if link.has_server:  # an app is a client: the server loads, then sends it the document
            link.stop_all()
            link.start("server")
            link.start("reader").call("connect")
            emit_opening(cell, link, link.reader, "client_")
    link.check(link.docs[0], content, link.reader if link.has_server else link.writer)


def reconnect(cell: Cell) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if cell.system == "pycrdt-websocket" and 3 * cell.size > most_files:
        raise Skipped("the server needs three open files for each document")
    link = Link.in_sync(cell, [inputs.entries(10) for _ in range(cell.size)])
    for _ in cell.rounds():
        cell.preparing()
        link.disconnect()
        changed = inputs.rng.sample(link.docs, min(10, cell.size))
        meters.at_rest(link.pids, SHORT_REST)
        wanted = link.store([(doc, inputs.entries(1)) for doc in changed])
        meters.at_rest(link.pids, CHECKPOINT_SECONDS)
        cell.measuring()
        wire, start = approach(cell, link)
        link.reader.call("connect")
        cell.emit("time", link.reader.call("expect", wanted) - start, "s")
        cell.emit("time_to_quiet", link.quiet() - start, "s")
        cell.emit("wire", meters.wire_bytes() - wire, "B")


def idle(cell: Cell) -> None:
    """Report the worst of the system's processes."""
    pids = Link.in_sync(cell, [inputs.entries(1000)]).pids
    time.sleep(START_UP_WORK)
    wire = meters.wire_bytes()
    cpu = {pid: meters.cpu_seconds(pid) for pid in pids}
    written = {pid: meters.written_bytes(pid) for pid in pids}
    time.sleep(cell.size)
    cell.emit("wire", meters.wire_bytes() - wire, "B")
    cell.emit("cpu", max(meters.cpu_seconds(pid) - cpu[pid] for pid in pids), "s")
    cell.emit("written", max(meters.written_bytes(pid) - written[pid] for pid in pids), "B")
    cell.emit("memory", max(map(meters.memory, pids)), "memory")
