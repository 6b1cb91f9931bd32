"""The sweep's table, which flags what grows faster than its job."""

from benchmarks.report.tables import shown
from benchmarks.report.text import quantity, table
from benchmarks.results import Figure, Median, Results
from benchmarks.systems import CRDTD
from benchmarks.verdict import NOT_MEASURED
from benchmarks.wide import FEATURES, Feature
from benchmarks.wide.stage import SURFACES

TOLERANCE = 2
NOISE_SECONDS = 0.002


def outgrows(usual: float, large: float, job_growth: float) -> bool:
    return large > TOLERANCE * job_growth * usual and large - usual > NOISE_SECONDS


def timings(feature: Feature, surface: str, results: Results) -> list[Median | None]:
    figures = (Figure(CRDTD, feature.workload, size, surface) for size in feature.sizes)
    return [results.medians.get(figure) for figure in figures]


def flag(feature: Feature, results: Results) -> str:
    for size in feature.sizes:
        if failure := results.failures.get((CRDTD, feature.workload, size)):
            return f"**{failure.metric}** at {size:,}"
    growth = {}
    for surface in SURFACES:
        _, usual, large = timings(feature, surface, results)
        if usual and large:
            growth[surface] = usual.value, large.value
    flags = [
        f"**{quantity(large / usual, 'x')}** ({surface})"
        for surface, (usual, large) in growth.items()
        if outgrows(usual, large, feature.growth)
    ]
    return ", ".join(flags) or ("no" if growth else NOT_MEASURED)


def row(feature: Feature, results: Results) -> list[str]:
    columns = [timings(feature, surface, results) for surface in SURFACES]
    sizes = (
        median.actual_size if median else size
        for median, size in zip(columns[0], feature.sizes, strict=True)
    )
    return [
        feature.name,
        f"{' / '.join(f'{size:,}' for size in sizes)} {feature.counted}",
        *(
            " / ".join(shown(one) or "?" for one in column) if any(column) else ""
            for column in columns
        ),
        quantity(feature.growth, "x"),
        flag(feature, results),
    ]


def sweep(results: Results) -> str:
    header = (
        "Feature",
        "Sizes",
        "Socket",
        "Python client",
        "Command line",
        "Job grows",
        "Outgrows it",
    )
    return table(header, (row(feature, results) for feature in FEATURES))
