"""What a target is, and whether the results meet it."""

import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.results import Figure, Median, Results

COMPARISONS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge}
MET, MISSED, NOT_MEASURED = "met", "missed", "not measured"


class Bound(NamedTuple):
    sign: str  # a key of COMPARISONS
    number: float
    unit: str = "x"  # "x" bounds the ratio to the reference; any other, our own figure

    @property
    def relative(self) -> bool:
        return self.unit == "x"


@dataclass(frozen=True)
class Target:
    title: str
    ours: Figure
    bound: Bound
    references: tuple[Figure, ...] = ()  # the best one counts; the usual leader comes first


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: Median | None
    reference: Median | None
    failure: str | None  # how our own cell failed, if it did

    @property
    def ratio(self) -> float | None:
        if self.ours is None or self.reference is None:
            return None
        if self.reference.value == 0:
            return math.inf if self.ours.value else 1
        return self.ours.value / self.reference.value

    @property
    def outcome(self) -> str:
        if self.failure in ("error", "timeout"):
            return MISSED
        bound = self.target.bound
        judged = self.ratio if bound.relative else self.ours and self.ours.value
        if judged is None:
            return NOT_MEASURED
        return MET if COMPARISONS[bound.sign](judged, bound.number) else MISSED

    @property
    def reduced(self) -> Median | None:
        """Return a figure that was measured at another size than the target names, if any."""
        medians = () if self.outcome == NOT_MEASURED else filter(None, (self.ours, self.reference))
        return next((one for one in medians if one.actual_size != one.figure.size), None)


def judge(target: Target, results: Results) -> Verdict:
    measured = filter(None, map(results.medians.get, target.references))
    best = max if target.bound.sign == "≥" else min
    failure = results.failures.get(target.ours.cell)
    return Verdict(
        target,
        results.medians.get(target.ours),
        best(measured, key=lambda median: median.value, default=None),
        failure.metric if failure else None,
    )
