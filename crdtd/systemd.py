"""The daemon's side of systemd: notifications, socket activation and the watchdog."""

import contextlib
import os
import socket

FIRST_PASSED_DESCRIPTOR = 3


def notify(message: str) -> None:
    """Send a line such as "READY=1" or "STATUS=...". Without systemd, do nothing."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    # A busy or absent manager must neither stall nor stop the daemon.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock, contextlib.suppress(OSError):
        sock.sendto(message.encode(), socket.MSG_DONTWAIT, address)


def inherited_socket() -> socket.socket | None:
    """Take the listening socket that a socket unit passed. Only the first call gets it."""
    if os.environ.pop("LISTEN_PID", None) != str(os.getpid()):
        return None
    listener = socket.socket(fileno=FIRST_PASSED_DESCRIPTOR)
    listener.set_inheritable(False)
    return listener


def watchdog_interval() -> float | None:
    """The seconds to leave between two "WATCHDOG=1": half of what systemd allows."""
    microseconds = os.environ.get("WATCHDOG_USEC")
    ours = str(os.getpid())
    if not microseconds or os.environ.get("WATCHDOG_PID", ours) != ours:
        return None
    return int(microseconds) / 1e6 / 2
