"""Writes the results into a Markdown page, between two markers, with a plot beside it."""

from pathlib import Path

from benchmarks.report import growth, plot, tables
from benchmarks.results import Results
from benchmarks.targets import AHEAD, SECTIONS, TARGETS
from benchmarks.verdict import judge

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"


def provenance(results: Results) -> str:
    if not results.runs:
        return "Nothing has been measured."
    days = " and ".join(sorted({run[:10] for run in results.runs}))
    runs = "one run" if len(results.runs) == 1 else f"{len(results.runs)} runs"
    return f"Measured in {runs} on {days}, on {results.machine}."


def publish(results: Results, page: Path) -> str:
    """Update the page, or create it. Return the tables of targets."""
    summary = f"{provenance(results)} {tables.tally([judge(one, results) for one in TARGETS])}"
    verdicts = [
        f"### {title}\n\n{tables.targets([judge(target, results) for target in section])}"
        for title, section in SECTIONS.items()
    ]
    blocks = [summary]
    if picture := plot.draw([judge(target, results) for target in AHEAD]):
        page.with_suffix(".svg").write_text(picture, "utf-8")
        blocks.append(f"![crdtd against the best peer of each workload]({page.stem}.svg)")
    blocks += [
        *verdicts,
        f"### Every feature at three sizes\n\n{growth.sweep(results)}",
        f"### All figures\n\n{tables.all_figures(results)}",
    ]
    before, _, rest = (page.read_text("utf-8") if page.exists() else "").partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    page.write_text(before + "\n\n".join([BEGIN, *blocks, END]) + after, "utf-8")
    return "\n\n".join([*verdicts, summary])
