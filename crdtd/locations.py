"""Where the state, the configuration and the socket live. Daemon and clients agree through this."""

import os
from pathlib import Path

SOCKET_NAME = "crdtd.sock"
SYSTEM_SOCKET = Path("/run/crdtd") / SOCKET_NAME


def state_dir() -> Path:
    """The folder of the device key and the stores."""
    return _variable("CRDTD_HOME") or _xdg("XDG_DATA_HOME", ".local/share") / "crdtd"


def config_file() -> Path:
    return (_variable("CRDTD_HOME") or config_home() / "crdtd") / "config.toml"


def config_home() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def runtime_dir() -> Path:
    """The user's runtime folder, also from cron and ssh, which may not name it."""
    return _variable("XDG_RUNTIME_DIR") or Path(f"/run/user/{os.getuid()}")


def daemon_socket() -> Path:
    """Where a daemon started from this environment listens."""
    if chosen := _chosen_socket():
        return chosen
    if os.path.isdir(runtime_dir()):
        return runtime_dir() / "crdtd" / SOCKET_NAME
    return state_dir() / SOCKET_NAME


def find_socket() -> Path:
    """Where a client connects: the user's own daemon if it has a socket, else the system's."""
    if chosen := _chosen_socket():
        return chosen
    usual = daemon_socket()
    candidates = (usual, state_dir() / SOCKET_NAME, SYSTEM_SOCKET)
    return next(filter(os.path.exists, candidates), usual)


def _chosen_socket() -> Path | None:
    home = _variable("CRDTD_HOME")
    return _variable("CRDTD_SOCKET") or (home / SOCKET_NAME if home else None)


def _variable(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).absolute() if value else None


def _xdg(name: str, default: str) -> Path:
    # The XDG specification says to ignore a relative path.
    value = Path(os.environ.get(name, ""))
    return value if value.is_absolute() else Path.home() / default
