"""Runs the command on a pseudo-terminal."""

import contextlib
import os
import pty
import select
import subprocess
import sys

COMMAND = [sys.executable, "-m", "crdtd"]


class Terminal:
    def __init__(self, daemon, *args, **env):
        self._ours, theirs = pty.openpty()
        env = daemon.env | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "200"} | env
        self.process = subprocess.Popen(
            [*COMMAND, *args], env=env, stdin=theirs, stdout=theirs, stderr=theirs
        )
        os.close(theirs)
        self._shown = b""

    def expect(self, text):
        """Return everything shown so far, once it includes `text`."""
        while text.encode() not in self._shown:
            assert self._read(), f"{text!r} never appeared in {self._shown!r}"
        return self._shown.decode(errors="replace")

    def type(self, line):
        os.write(self._ours, f"{line}\n".encode())

    def finish(self):
        while self._read():
            pass
        self.process.wait(60)
        return self._shown.decode()

    def _read(self):
        with contextlib.suppress(OSError):  # the other side closed
            if select.select([self._ours], [], [], 60)[0]:
                self._shown += os.read(self._ours, 65536)
                return True
        return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
