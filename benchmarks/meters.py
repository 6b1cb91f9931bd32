"""What can be measured from outside a process."""

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path

BUSY_SECONDS = 0.01  # of CPU time between two looks
LOOK_SECONDS = 0.02


def proc_field(path: str, name: str) -> int:
    lines = (line.strip() for line in Path(path).read_text().splitlines())
    return int(next(line for line in lines if line.startswith(f"{name}:")).split(":")[1].split()[0])


def wire_bytes() -> int:
    """Count this namespace's loopback traffic: both directions, TCP/IP headers included."""
    return proc_field("/proc/net/dev", "lo")


def memory(pid: int) -> int:
    return proc_field(f"/proc/{pid}/status", "VmRSS") * 1024


def peak_memory(pid: int) -> int:
    return proc_field(f"/proc/{pid}/status", "VmHWM") * 1024


def written_bytes(pid: int) -> int:
    return proc_field(f"/proc/{pid}/io", "write_bytes")


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid(3) returns


def disk_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def timed(action: Callable[..., object], *args: object, **keywords: object) -> float:
    start = time.monotonic()
    action(*args, **keywords)
    return time.monotonic() - start


def percentile(values: Iterable[float], rank: int) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]


def quiet(pids: list[int], seconds: float = 1, traffic: Callable[[], int] = wire_bytes) -> float:
    """Wait for that long without traffic or work; return when the last byte moved."""
    moved = busy = time.monotonic()
    wire, cpu = traffic(), math.inf
    while time.monotonic() - max(moved, busy) < seconds:
        wire_before, cpu_before = wire, cpu
        wire, cpu = traffic(), sum(map(cpu_seconds, pids))
        if wire != wire_before:
            moved = time.monotonic()
        if cpu - cpu_before > BUSY_SECONDS:
            busy = time.monotonic()
        time.sleep(LOOK_SECONDS)
    return moved


def at_rest(pids: list[int], seconds: float = 1) -> None:
    """Wait for that long without work. A daemon that redials an absent peer is never quiet."""
    quiet(pids, seconds, traffic=lambda: 0)


def until(condition: Callable[[], object], pause: float = 0.005) -> None:
    """Poll. The cell's time limit ends the wait."""
    while not condition():
        time.sleep(pause)
