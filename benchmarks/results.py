"""The results file: one JSON line for each number, appended as soon as it is known."""

import json
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

FAILURES = ("error", "timeout", "skipped")
MACHINE = "machine"  # stands as the system in the one line of each run that describes the host


@dataclass(frozen=True)
class Sample:
    run: str  # when the command began; a later run of a cell replaces an earlier one
    system: str
    workload: str
    size: int  # the size that the workload is known by
    actual_size: int  # less, in a run that was scaled down
    metric: str  # or one of FAILURES, with the reason as its value
    value: float | str
    unit: str


def append(path: Path, sample: Sample) -> None:
    with path.open("a") as file:
        file.write(json.dumps(asdict(sample)) + "\n")


def load(path: Path) -> list[Sample]:
    """Read the whole lines: a run may still be writing the last one."""
    lines = path.read_text().split("\n")[:-1]
    return [Sample(**json.loads(line)) for line in lines]


class Figure(NamedTuple):
    """Names a number."""

    system: str
    workload: str
    size: int
    metric: str

    @property
    def cell(self) -> tuple[str, str, int]:
        return self.system, self.workload, self.size


class Median(NamedTuple):
    figure: Figure
    value: float
    unit: str
    count: int
    actual_size: int


class Results:
    """The median of each figure, from the latest run that had its cell."""

    def __init__(self, samples: list[Sample]) -> None:
        figures = [Figure(s.system, s.workload, s.size, s.metric) for s in samples]
        latest = {figure.cell: s.run for figure, s in zip(figures, samples, strict=True)}
        self.machine = ""
        self.runs: set[str] = set()
        self.failures: dict[tuple[str, str, int], Sample] = {}
        numbers = defaultdict(list)
        for figure, sample in zip(figures, samples, strict=True):
            if sample.system == MACHINE:
                self.machine = str(sample.value)
            elif sample.run == latest[figure.cell]:
                self.runs.add(sample.run)
                if sample.metric in FAILURES:
                    self.failures[figure.cell] = sample
                else:
                    numbers[figure].append(sample)
        # A wrong result is found after the timing, so an error voids the whole cell.
        void = {cell for cell, sample in self.failures.items() if sample.metric == "error"}
        self.medians = {
            figure: median_of(figure, group)
            for figure, group in numbers.items()
            if figure.cell not in void
        }


def median_of(figure: Figure, samples: list[Sample]) -> Median:
    value = statistics.median(sample.value for sample in samples)
    return Median(figure, value, samples[0].unit, len(samples), samples[0].actual_size)
