import signal
import subprocess
import sys

import pytest

from crdtd.testing import eventually

# Runs the command, but dies as in a crash just before or after the nth call of one function.
CRASHING = """
import os, pkgutil, sys
from crdtd.cli import main
when, owner, name, count = sys.argv[1].split()
del sys.argv[1]
owner = pkgutil.resolve_name(owner)
real, calls = getattr(owner, name), []
def crashing(*args, **options):
    calls.append(None)
    due = len(calls) == int(count)
    result = None if due and when == "before" else real(*args, **options)
    return os._exit(99) if due else result
setattr(owner, name, crashing)
main()
"""


class RunningMirror:
    def __init__(self, daemon, arguments, log_path):
        self._log_path = log_path
        with log_path.open("w") as log:
            command = [sys.executable, "-m", "crdtd", "mirror", *arguments]
            self.process = subprocess.Popen(command, env=daemon.env, stderr=log)

    @property
    def log(self):
        return self._log_path.read_text()

    def says(self, text, times=1):
        eventually(lambda: self.log.count(text) >= times or self.process.poll(), repr(text), 30)
        assert self.log.count(text) >= times, self.log

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0


@pytest.fixture
def mirror(tmp_path_factory):
    """Starts `crdtd mirror`, and returns once it has made its first pass."""
    started = []

    def start(daemon, *arguments):
        running = RunningMirror(daemon, arguments, tmp_path_factory.mktemp("mirror") / "log")
        started.append(running)
        running.says("Mirroring")
        return running

    yield start
    for running in started:
        running.process.kill()
        running.process.wait()
        print(f"--- log of a mirror\n{running.log}")


def once(daemon, *arguments, status=0):
    """Run one pass, and return its messages."""
    done = daemon.cli("mirror", "--once", *arguments, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr


def crash(daemon, where, *arguments):
    command = [sys.executable, "-c", CRASHING, where, "mirror", "--once", *arguments]
    assert subprocess.run(command, env=daemon.env, timeout=60).returncode == 99


def becomes(read, expected):
    """Wait for `read()` to give `expected`, and fail with the difference if it does not."""
    try:
        eventually(lambda: read() == expected, timeout=30)
    except TimeoutError:
        assert read() == expected


def holds(path, text):
    becomes(lambda: path.read_bytes().decode() if path.exists() else None, text)


def stores(daemon, doc, value):
    def read():
        listed = daemon.call("list", prefix=doc, path="")["docs"]
        return listed[0]["value"] if listed else None

    becomes(read, value)


def displaced(path):
    return [copy.read_text() for copy in sorted(path.parent.glob(f"{path.name}.displaced-*"))]
