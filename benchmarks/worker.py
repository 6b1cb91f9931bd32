"""Runs one cell. `isolation` starts this inside the cell's namespaces and directory."""

import json
import resource
import signal
import sys
import traceback

from benchmarks.cell import Cell, Skipped
from benchmarks.isolation import Outcome
from benchmarks.systems import SYSTEMS
from benchmarks.workloads import WORKLOADS


class Expired(BaseException):
    """Not an Exception, so that no retry loop swallows it."""


def expire(*_: object) -> None:
    raise Expired


def run(cell: Cell) -> Outcome:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    signal.signal(signal.SIGALRM, expire)
    cell.preparing()
    try:
        WORKLOADS[cell.workload].procedure(SYSTEMS[cell.system])(cell)
    except Skipped as reason:
        cell.emit("skipped", str(reason))
        return Outcome.SKIPPED
    except Expired:
        cell.emit("timeout", f"over the limit of {cell.limit} s")
        traceback.print_exc()
        return Outcome.TIMEOUT
    except Exception as error:
        cell.emit("error", f"{type(error).__name__}: {error}"[:200])
        traceback.print_exc()
        return Outcome.ERROR
    finally:
        signal.alarm(0)
    return Outcome.DONE


if __name__ == "__main__":
    sys.exit(run(Cell(**json.loads(sys.argv[1]))))
