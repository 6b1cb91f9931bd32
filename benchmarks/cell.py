"""A cell is one workload at one size on one system."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import results

PREPARATION_FACTOR = 5


class Skipped(Exception):
    """The cell cannot run here, for the reason given."""


class WrongResult(Exception):
    """The system did not end with the data that was written."""


def check(got: object, wanted: object, what: str) -> None:
    if got != wanted:
        raise WrongResult(f"{what} differs from what was written")


@dataclass(frozen=True)
class Cell:
    run: str
    system: str
    workload: str
    nominal_size: int
    size: int
    repeats: int  # how many rounds this cell measures
    limit: int  # seconds that one round may take
    results: str

    def __str__(self) -> str:
        return f"{self.workload}/{self.size} on {self.system}"

    def emit(self, metric: str, value: float | str, unit: str = "") -> None:
        sample = results.Sample(
            self.run, self.system, self.workload, self.nominal_size, self.size, metric, value, unit
        )
        results.append(Path(self.results), sample)

    def preparing(self) -> None:
        """Start the time limit of untimed work."""
        signal.alarm(self.limit * PREPARATION_FACTOR)

    def measuring(self) -> None:
        signal.alarm(self.limit)

    def rounds(self) -> Iterator[int]:
        for index in range(self.repeats):
            self.measuring()
            yield index
        self.preparing()
