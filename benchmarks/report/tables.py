"""The tables of targets, and of everything else that was measured."""

from collections import Counter, defaultdict

from benchmarks.report.text import quantity, table
from benchmarks.results import Median, Results
from benchmarks.systems import CRDTD, SYSTEMS
from benchmarks.verdict import MISSED, NOT_MEASURED, Verdict
from benchmarks.workloads import WORKLOADS


def shown(median: Median | None) -> str:
    return quantity(median.value, median.unit) if median else ""


def reference_name(verdict: Verdict) -> str:
    theirs, ours = verdict.reference.figure, verdict.target.ours
    if theirs.system != CRDTD:
        return theirs.system
    return theirs.metric.replace("_", " ") if theirs.size == ours.size else f"at {theirs.size:,}"


def wording(verdict: Verdict) -> str:
    if verdict.outcome == NOT_MEASURED:
        return "peer not measured" if verdict.ours else NOT_MEASURED
    words = f"**{MISSED}**" if verdict.outcome == MISSED else verdict.outcome
    if verdict.failure:
        return f"{words} ({verdict.failure})"
    if reduced := verdict.reduced:
        return f"{words} at {reduced.actual_size:,} of {reduced.figure.size:,}"
    return words


def target_row(verdict: Verdict) -> list[str]:
    bound, reference = verdict.target.bound, verdict.reference
    has_ratio = verdict.ratio is not None and (bound.relative or reference.figure.system != CRDTD)
    return [
        verdict.target.title,
        shown(verdict.ours),
        f"{shown(reference)} ({reference_name(verdict)})" if reference else "",
        quantity(verdict.ratio, "x") if has_ratio else "",
        f"{bound.sign} {quantity(bound.number, bound.unit)}",
        wording(verdict),
        str(verdict.ours.count) if verdict.ours else "",
    ]


def targets(verdicts: list[Verdict]) -> str:
    header = "Workload", "crdtd", "Beside", "Ratio", "Target", "Verdict", "Repeats"
    return table(header, map(target_row, verdicts))


def tally(verdicts: list[Verdict]) -> str:
    counts = Counter(
        f"{one.outcome} at a reduced size" if one.reduced else one.outcome for one in verdicts
    )
    parts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    return f"Of {len(verdicts)} targets: {parts}."


def all_figures(results: Results) -> str:
    """One row for each cell outside the sweep, and for each that failed."""
    figures = defaultdict(list)
    for figure, median in results.medians.items():
        if WORKLOADS[figure.workload].group != "wide":
            text = f"{figure.metric.replace('_', ' ')} {shown(median)}"
            figures[figure.workload, median.actual_size, figure.system].append(text)
    for sample in results.failures.values():
        text = f"{sample.metric}: {sample.value}"
        figures[sample.workload, sample.actual_size, sample.system].append(text)

    def order(cell: tuple[str, int, str]) -> tuple[int, int, int]:
        return list(WORKLOADS).index(cell[0]), cell[1], list(SYSTEMS).index(cell[2])

    rows = [
        (cell[0], f"{cell[1]:,}", cell[2], "; ".join(figures[cell]))
        for cell in sorted(figures, key=order)
    ]
    return table(("Workload", "Size", "System", "Medians"), rows) if rows else "Not measured."
