"""The systems under test, and where the others are installed."""

import os
import sys
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

PEERS_HOME = Path(os.environ.get("PEERS_HOME") or Path.home() / ".cache/crdtd-peers").resolve()
CRDTD = "crdtd"


class Shape(Enum):
    PAIR = auto()  # writer and reader, and both store
    HUB = auto()  # writer, server and reader, and only the server stores
    ENGINE = auto()  # a library, with no network or disk


@dataclass(frozen=True)
class System:
    name: str
    shape: Shape
    command: tuple[str, ...]  # starts its driver


def python_driver(module: str, python: Path = PEERS_HOME / "venv/bin/python") -> tuple[str, ...]:
    return str(python), "-m", f"benchmarks.drivers.{module}"


def node_driver(module: str) -> tuple[str, ...]:
    return "node", "--max-old-space-size=8192", f"drivers/{module}.mjs"


SYSTEMS = {
    system.name: system
    for system in (
        System(CRDTD, Shape.PAIR, python_driver("crdtd_socket", Path(sys.executable))),
        System("automerge-repo", Shape.PAIR, node_driver("automerge_repo")),
        System("hocuspocus", Shape.HUB, node_driver("hocuspocus")),
        System("hocuspocus-unbatched", Shape.HUB, node_driver("hocuspocus")),
        System("pycrdt-websocket", Shape.HUB, python_driver("pycrdt_ws")),
        System("syncthing", Shape.PAIR, python_driver("syncthing")),
        System("loro", Shape.ENGINE, python_driver("engines")),
        System("pycrdt", Shape.ENGINE, python_driver("engines")),
        System("automerge", Shape.ENGINE, python_driver("engines")),
    )
}
