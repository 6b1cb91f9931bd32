"""Runs the `crdtd` command behind a firewall of its own, so that partitions need no privileges.

The process cannot connect to the ports listed in RULES. On SIGUSR1 it reads that file again, cuts
its connections to those ports and creates RECEIPT. Every connection has a dialling end, so rules on
both sides separate two daemons.
"""

import contextlib
import errno
import os
import signal
import socket
from typing import Any

from crdtd import locations

RULES = "firewall.rules"
RECEIPT = "firewall.applied"


def install() -> None:
    blocked: set[int] = set()
    connect = socket.socket.connect

    def guarded_connect(sock: socket.socket, address: Any) -> None:
        if isinstance(address, tuple) and address[1] in blocked:
            raise OSError(errno.EHOSTUNREACH, os.strerror(errno.EHOSTUNREACH))
        connect(sock, address)

    def apply_rules(*_: object) -> None:
        blocked.clear()
        blocked.update(map(int, (locations.state_dir() / RULES).read_text().split()))
        _cut_connections(blocked)
        (locations.state_dir() / RECEIPT).touch()

    socket.socket.connect = guarded_connect  # type: ignore[assignment,method-assign]
    signal.signal(signal.SIGUSR1, apply_rules)
    apply_rules()


def _cut_connections(ports: set[int]) -> None:
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # not a socket, or not connected
            # Borrow the descriptor: closing a copy would drop the process's locks on a file.
            sock = socket.socket(fileno=int(descriptor))
            try:
                if sock.family != socket.AF_UNIX and sock.getpeername()[1] in ports:
                    sock.shutdown(socket.SHUT_RDWR)
            finally:
                sock.detach()
