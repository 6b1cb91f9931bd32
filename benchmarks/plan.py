"""Turns a selection into the cells to run."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cell import Cell
from benchmarks.systems import CRDTD, SYSTEMS
from benchmarks.targets import TARGETS
from benchmarks.workloads import WORKLOADS, Repeat, Workload

SMALLEST_SCALED_SIZE = 10
# What the tables of targets need, if each row's usual leader still leads it.
HEADLINE = {figure.cell for target in TARGETS for figure in (target.ours, *target.references[:1])}


def is_selected(workload: Workload, system: str, size: int, options: Namespace) -> bool:
    if options.system and system not in options.system:
        return False
    if workload.procedure(SYSTEMS[system]) is None:
        return False
    if system != CRDTD and size > workload.largest_for_peers:
        return False
    trimmed = options.best_peers and workload.group == "compared"
    return not trimmed or (system, workload.name, size) in HEADLINE


def actual_size(workload: Workload, size: int, options: Namespace) -> int:
    if workload.name == "restarts" and options.restarts:
        return options.restarts
    return max(round(size * options.scale), min(size, SMALLEST_SCALED_SIZE))


def batches(options: Namespace, run: str) -> Iterator[list[Cell]]:
    """Yield the cells in order. Those of one batch run at the same time."""
    for workload in WORKLOADS.values():
        if workload.group not in (options.group or [workload.group]):
            continue
        if workload.name not in (options.workload or [workload.name]):
            continue
        rounds = options.repeats if workload.repeat is Repeat.ROUNDS else 1
        copies = options.repeats if workload.repeat in (Repeat.CELLS, Repeat.TOGETHER) else 1
        for size in options.size or workload.sizes:
            actual, file = actual_size(workload, size, options), str(options.results.resolve())
            # Systems take turns, so that drift in the machine's speed falls on all of them.
            cells = copies * [
                Cell(run, system, workload.name, size, actual, rounds, options.limit, file)
                for system in SYSTEMS
                if is_selected(workload, system, size, options)
            ]
            if workload.repeat is Repeat.TOGETHER and cells:
                yield cells
            else:
                yield from ([cell] for cell in cells)
