"""One throwaway daemon."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

from crdtd.client import Client, DaemonUnreachable
from crdtd.locations import SOCKET_NAME
from crdtd.testing import firewall

T = TypeVar("T")

PATIENCE_SECONDS = 60.0
_FOREIGN_VARIABLES = ("CRDTD_SOCKET", "NOTIFY_SOCKET", "WATCHDOG_USEC")


def eventually(
    condition: Callable[[], T | None], what: str = "a condition", timeout: float = PATIENCE_SECONDS
) -> T:
    """Return the first true result of `condition`, or raise TimeoutError."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}.")
        time.sleep(0.02)
    return result


class Daemon:
    """A daemon in a temporary folder. `config` holds keys of config.toml, such as history="1h"."""

    def __init__(self, name: str = "test", **config: Any) -> None:
        self.name = name
        self.config = config
        self.home = Path(tempfile.mkdtemp(prefix="crdtd-"))
        self.socket = self.home / SOCKET_NAME
        self.env = {k: v for k, v in os.environ.items() if k not in _FOREIGN_VARIABLES}
        self.env["CRDTD_HOME"] = str(self.home)
        self.address = "127.0.0.1:0"  # the port is chosen at the first start, then kept
        self.id = ""
        self.process: subprocess.Popen[bytes] | None = None
        self._blocked: list[int] = []
        self._clients: list[Client] = []

    def __repr__(self) -> str:
        return f"<Daemon {self.name} in {self.home}>"

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    @property
    def log(self) -> str:
        return (self.home / "daemon.log").read_text(errors="replace")

    def launch(self) -> None:
        """Start the process without waiting for it."""
        settings = (f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in self.config.items())
        (self.home / "config.toml").write_text("".join(settings), "utf-8")
        self._write_rules()
        options = ["--name", self.name, "--listen", self.address, "--no-discovery"]
        with (self.home / "daemon.log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "crdtd.testing", "run", *options],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start(self) -> Self:
        """Return once the daemon answers."""
        if not self.running:
            self.launch()
        device = eventually(self._device, f"{self.name} to start")
        self.id, self.address = device["id"], device["address"]
        return self

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """End the process and return its exit status."""
        if self.process is None:
            return 0
        self.process.send_signal(how)
        self.thaw()
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        """Suspend the process, as closing a laptop does."""
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def close(self) -> None:
        """Close its clients, kill it and delete its folder."""
        for client in self._clients:
            client.close()
        self.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def client(self, **options: Any) -> Client:
        """A new blocking client, which closes with the daemon."""
        client = Client(self.socket, **{"timeout": PATIENCE_SECONDS, **options})
        self._clients.append(client)
        return client

    def call(self, method: str, /, **params: Any) -> Any:
        """Make one request on a connection of its own."""
        with Client(self.socket, reconnect=0, timeout=PATIENCE_SECONDS) as client:
            return client.call(method, **params)

    def cli(
        self,
        *args: str | Path,
        input: str | None = None,
        env: dict[str, str] | None = None,
        check: bool = True,
    ) -> "subprocess.CompletedProcess[str]":
        """Run the `crdtd` command against this daemon. With `check`, it must succeed."""
        done = subprocess.run(
            [sys.executable, "-m", "crdtd", *args],
            input=input or "",
            env=self.env | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        if check and done.returncode:
            raise RuntimeError(f"crdtd {args} exited with {done.returncode}: {done.stderr}")
        return done

    def pair(self, joiner: "Daemon", *, merge: bool = False, **invitation: Any) -> None:
        """Invite `joiner`. `invitation` holds parameters of `invite`, such as role="reader"."""
        code = self.call("invite", **invitation)["code"]
        joiner.call("join", code=code, via=self.address, merge=merge or None)

    def block(self, others: Iterable["Daemon"]) -> None:
        """From now on, fail this daemon's connections to exactly these others."""
        self._blocked = [other.port for other in others]
        if self.running:
            receipt = self.home / firewall.RECEIPT
            receipt.unlink(missing_ok=True)
            self._write_rules()
            self._signal(signal.SIGUSR1)
            eventually(receipt.exists, f"{self.name} to apply its firewall")

    def _write_rules(self) -> None:
        (self.home / firewall.RULES).write_text(" ".join(map(str, self._blocked)))

    def _signal(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(number)

    def _device(self) -> dict[str, str] | None:
        if not self.running:
            raise RuntimeError(f"The daemon {self.name} exited:\n{self.log}")
        try:
            device: dict[str, str] = self.call("status")["device"]
        except DaemonUnreachable:
            return None
        return device

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
