"""Gives a cell a new directory, a network with only loopback, and its own process ids.

The last means that the kernel ends every process of a cell when the cell ends, however it does.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from enum import IntEnum
from pathlib import Path

from benchmarks.cell import Cell
from benchmarks.systems import PEERS_HOME

HERE = Path(__file__).resolve().parent
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
LOG_TAIL = 3000  # characters shown when a cell fails


class Outcome(IntEnum):
    DONE = 0
    ERROR = 1
    TIMEOUT = 3
    SKIPPED = 4


def environment() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("CRDTD_")}
    if data := os.environ.get("CRDTD_TEST_DATA"):
        variables["CRDTD_TEST_DATA"] = os.path.abspath(data)
    return variables | {
        "PEERS_HOME": str(PEERS_HOME),
        "PYTHONPATH": str(HERE.parent),
        "PATH": f"{PEERS_HOME}/conda/bin:{os.environ['PATH']}",
    }


def run_isolated(cell: Cell) -> Outcome:
    PEERS_HOME.mkdir(parents=True, exist_ok=True)
    # Node.js finds its packages only from below PEERS_HOME, so the drivers are copied there.
    with tempfile.TemporaryDirectory(prefix="cell-", dir=PEERS_HOME) as directory:
        shutil.copytree(HERE / "drivers", f"{directory}/drivers")
        worker = [sys.executable, "-m", "benchmarks.worker", json.dumps(asdict(cell))]
        log = Path(directory, "log")
        with log.open("a") as output:
            code = subprocess.call(
                [*UNSHARE, *WITH_LOOPBACK, *worker],
                cwd=directory,
                env=environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        outcome = Outcome(code) if code in list(Outcome) else Outcome.ERROR
        if outcome in (Outcome.ERROR, Outcome.TIMEOUT):
            print(log.read_text(errors="replace")[-LOG_TAIL:], file=sys.stderr)
        return outcome
