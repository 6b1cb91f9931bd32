"""Measure crdtd and its peers, then write the tables and the plot of docs/performance.md."""

import argparse
import os
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import meters, plan, report, results
from benchmarks.cell import Cell
from benchmarks.isolation import HERE, Outcome, run_isolated
from benchmarks.systems import CRDTD, PEERS_HOME, SYSTEMS
from benchmarks.workloads import GROUPS, WORKLOADS


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument_group(
        "selection (each takes several values; default: all)"
    ).add_argument
    several = {"nargs": "+", "action": "extend"}
    add("--group", choices=GROUPS, **several)
    add("--system", choices=SYSTEMS, metavar="NAME", help=", ".join(SYSTEMS), **several)
    add("--workload", choices=WORKLOADS, metavar="NAME", help=", ".join(WORKLOADS), **several)
    add("--size", type=positive, help="in place of the workload's own sizes", **several)
    add = parser.add_argument_group("time").add_argument
    add(
        "--best-peers",
        action="store_true",
        help="only what the targets need, with each row's usual leader",
    )
    add("--repeats", type=positive, default=5, help="default: 5")
    add("--scale", type=float, default=1, help="multiply every size, for a quick look")
    add("--restarts", type=positive, help="in place of 2,000")
    add("--limit", type=positive, default=120, help="seconds for one measurement (default: 120)")
    add = parser.add_argument_group("output").add_argument
    add("--results", type=Path, default=HERE / "results.jsonl", help="the file to append to")
    add("--page", type=Path, default=HERE.parent / "docs/performance.md", help="the page to update")
    add("--report-only", action="store_true", help="measure nothing; render the results so far")
    add("--dry-run", action="store_true", help="list the cells that would run")
    return parser.parse_args()


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = meters.proc_field("/proc/meminfo", "MemTotal") / 1024**2
    return (
        f"{os.cpu_count()} cores of {next(models, platform.machine())}, {memory:.0f} GiB, "
        f"Linux {platform.release().split('-')[0]}, Python {platform.python_version()}"
    )


def run_cell(cell: Cell) -> Outcome:
    start = time.monotonic()
    outcome = run_isolated(cell)
    print(f"{cell}: {outcome.name.lower()} in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return outcome


def measure(batches: list[list[Cell]]) -> bool:
    """Run the cells, never repeating one that failed. Return whether none ended in an error."""
    failed: dict[Cell, Outcome] = {}
    for batch in batches:
        cells = [cell for cell in batch if cell not in failed]
        with ThreadPoolExecutor(len(batch)) as pool:
            outcomes = zip(cells, pool.map(run_cell, cells), strict=True)
            failed |= {cell: outcome for cell, outcome in outcomes if outcome != Outcome.DONE}
    return Outcome.ERROR not in failed.values()


def main() -> int | str:
    options, run = parse_options(), datetime.now(UTC).isoformat(timespec="milliseconds")
    batches, sound = list(plan.batches(options, run)), True
    cells = [cell for batch in batches for cell in batch]
    if options.dry_run:
        print(*cells, sep="\n")
        return 0
    if not options.report_only:
        if not cells:
            return "Nothing matches that selection. See --help for the names."
        if (
            any(cell.system != CRDTD for cell in cells)
            and not (PEERS_HOME / "node_modules").exists()
        ):
            return f"No peers in {PEERS_HOME}. Run benchmarks/peers/setup, or pass --system crdtd."
        machine = results.Sample(run, results.MACHINE, "", 0, 0, "", describe_machine(), "")
        results.append(options.results, machine)
        sound = measure(batches)
    if not options.results.exists():
        return f"{options.results} does not exist. Measure something first."
    print(report.publish(results.Results(results.load(options.results)), options.page))
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
