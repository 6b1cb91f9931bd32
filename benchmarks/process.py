"""The harness's end of a running driver."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.cell import Cell
from benchmarks.systems import SYSTEMS

TRACE_SYNCS = ("strace", "-f", "-qq", "--seccomp-bpf", "-etrace=fsync,fdatasync")


class DriverProcess:
    def __init__(self, cell: Cell, role: str) -> None:
        self.role, self.directory = role, Path(role).resolve()
        self.directory.mkdir(exist_ok=True)
        tracer = (*TRACE_SYNCS, f"-o{role}.calls") if cell.workload == "fsync" else ()
        arguments = role, self.directory, cell.system, cell.workload
        self.child = subprocess.Popen(
            [*tracer, *SYSTEMS[cell.system].command, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.find_holder()

    def find_holder(self) -> None:
        """Note which process holds the replica: a daemon, or the driver itself."""
        self.pid = self.call("holder")

    def send(self, *command: object) -> None:
        self.child.stdin.write(json.dumps(command).encode() + b"\n")
        self.child.stdin.flush()

    def reply(self) -> Any:
        if not (line := self.child.stdout.readline()):
            raise RuntimeError(f"the {self.role} exited")
        return json.loads(line)

    def call(self, *command: object) -> Any:
        self.send(*command)
        return self.reply()

    def sync_calls(self) -> int:
        return Path(f"{self.role}.calls").read_text().count("sync(")

    def stop(self) -> None:
        os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()
