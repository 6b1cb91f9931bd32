"""Real daemons on a cell's loopback, started and paired as a user would."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import meters
from benchmarks.rpc import Rpc

COMMAND = str(Path(sys.executable).with_name("crdtd"))
PORT = 7400
ANY_PORT = 0
CHECKPOINT_SECONDS = 2.2  # a daemon checkpoints within this long of its last write
ESTABLISHED = "01"


class Daemon:
    def __init__(
        self, name: str, port: int = PORT, peers: tuple[int, ...] = (), **config: str
    ) -> None:
        self.name, self.port, self.peers = name, port, peers
        self.home = Path(name).resolve()
        self.socket = self.home / "crdtd.sock"
        self.environment = os.environ | {"CRDTD_HOME": str(self.home)}
        self.home.mkdir(mode=0o700, exist_ok=True)
        self.config = config
        settings = (f"{key} = {json.dumps(value)}\n" for key, value in config.items())
        (self.home / "config.toml").write_text("".join(settings))

    @property
    def pid(self) -> int:
        return self.process.pid

    def launch(self, *arguments: str) -> subprocess.Popen:
        return subprocess.Popen(
            [COMMAND, *arguments], env=self.environment, stdin=subprocess.DEVNULL, stdout=sys.stderr
        )

    def start(self) -> "Daemon":
        options = [f"--name={self.name}", f"--listen=127.0.0.1:{self.port}", "--no-discovery"]
        options += [f"--peer=127.0.0.1:{port}" for port in self.peers]
        self.process = self.launch("run", *options)
        meters.until(self.answers)
        return self

    def answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the daemon {self.name} exited")
        try:
            self.rpc = Rpc(self.socket)
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        self.rpc.call("hello")
        return True

    def stop(self) -> None:
        self.rpc.close()
        self.process.terminate()
        self.process.wait()

    def cli(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return subprocess.check_output([COMMAND, *arguments], env=self.environment, input=stdin)

    def join(self, inviter: "Daemon", role: str = "admin") -> "Daemon":
        code = inviter.rpc.call("invite", role=role)["code"]
        self.rpc.call("join", code=code, via=f"127.0.0.1:{inviter.port}")
        self.wait()
        return self

    def follower(self, name: str, role: str = "admin") -> "Daemon":
        """Start another member, in sync with this one.

        It gets a new port at each start, so that it is always the one that dials.
        """
        return Daemon(name, ANY_PORT, (self.port,), **self.config).start().join(self, role)

    def wait(self, peers: int = 1) -> None:
        self.rpc.call("wait", peers=peers, timeout=3600)

    def root(self) -> str:
        [space] = self.rpc.call("status")["spaces"]
        return space["root"]

    def received_bytes(self) -> int:
        return sum(peer["bytes_received"] for peer in self.rpc.call("status")["peers"])


def has_waiting_caller(port: int) -> bool:
    """Tell whether a connection to this port holds bytes that nobody has read."""
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, _, state, queues, *_ = line.split()
        if local.endswith(f":{port:04X}") and state == ESTABLISHED and int(queues[9:], 16):
            return True
    return False


def hold_at_the_door(caller: Daemon, source_pid: int) -> float:
    """Freeze the source, then start a daemon that dials it. Return the seconds that it took.

    The daemon has no command to connect, and dials as it starts. This parts the two: the kernel
    accepts the call, and nothing more happens until `let_in`.
    """
    os.kill(source_pid, signal.SIGSTOP)
    start = time.monotonic()
    caller.start()
    meters.until(lambda: has_waiting_caller(PORT))
    return time.monotonic() - start


def let_in(source_pid: int) -> None:
    os.kill(source_pid, signal.SIGCONT)
