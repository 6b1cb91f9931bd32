"""The harness measures a real daemon, and its report tells a missed target from a met one."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import report, results
from benchmarks.isolation import UNSHARE
from benchmarks.report.growth import outgrows

RATE_ROW = "| 20,000 one-key transactions, rate |"


def rate(system, value, **changes):
    sample = results.Sample("1", system, "throughput", 20_000, 20_000, "rate", value, "/s")
    return replace(sample, **changes)


def rate_row(tmp_path, *samples):
    """Return the cells of the row that asks for twice the best peer's rate."""
    page = tmp_path / "page.md"
    report.publish(results.Results(list(samples)), page)
    line = next(line for line in page.read_text().splitlines() if line.startswith(RATE_ROW))
    return [cell.strip() for cell in line.split("|")[2:-1]]


@pytest.mark.parametrize(
    ("samples", "verdict"),
    [
        ([rate("crdtd", 200), rate("hocuspocus", 100)], "met"),
        ([rate("crdtd", 199), rate("hocuspocus", 100)], "**missed**"),
        ([rate("crdtd", 200), rate("hocuspocus", 100), rate("syncthing", 101)], "**missed**"),
        ([rate("crdtd", 200)], "peer not measured"),
        ([rate("hocuspocus", 100)], "not measured"),
        ([rate("crdtd", 200, actual_size=50), rate("hocuspocus", 100)], "met at 50 of 20,000"),
        ([rate("crdtd", 900), rate("crdtd", 1, run="2"), rate("hocuspocus", 100)], "**missed**"),
        ([rate("crdtd", "too slow", metric="timeout")], "**missed** (timeout)"),
        (
            [rate("crdtd", 900), rate("crdtd", "wrong", metric="error"), rate("hocuspocus", 100)],
            "**missed** (error)",
        ),
    ],
)
def test_verdict(tmp_path, samples, verdict):
    assert rate_row(tmp_path, *samples)[4] == verdict


def test_a_row_compares_medians(tmp_path):
    ours = [rate("crdtd", value) for value in (10, 150, 9000)]
    row = rate_row(tmp_path, *ours, rate("hocuspocus", 100))
    assert row[:3] == ["150/s", "100/s (hocuspocus)", "1.5\N{MULTIPLICATION SIGN}"]
    assert "missed" in (tmp_path / "page.svg").read_text()


def test_only_the_text_between_the_markers_is_replaced(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{report.BEGIN}\nstale\n{report.END}\nafter\n")
    report.publish(results.Results([]), page)
    text = page.read_text()
    assert text.startswith(f"before\n{report.BEGIN}")
    assert text.endswith(f"{report.END}\nafter\n")
    assert "\nstale\n" not in text


def test_a_half_written_line_is_left_for_later(tmp_path):
    file = tmp_path / "results.jsonl"
    results.append(file, rate("crdtd", 1))
    file.write_text(file.read_text() + '{"run": "1", "sys')
    assert results.load(file) == [rate("crdtd", 1)]


def test_the_sweep_flags_what_outgrows_its_job():
    assert outgrows(0.01, 1.0, job_growth=10)
    assert not outgrows(0.01, 0.12, job_growth=10)
    assert not outgrows(0.0001, 0.0005, job_growth=1)


def test_a_tiny_cell_runs_on_real_daemons(tmp_path):
    if not shutil.which("ip") or subprocess.call([*UNSHARE, "true"]):
        pytest.skip("needs user namespaces and ip")
    file, page = tmp_path / "results.jsonl", tmp_path / "page.md"
    selection = ["--system=crdtd", "--workload=throughput", "--scale=0.01", "--repeats=1"]
    with tempfile.TemporaryDirectory() as short_path:  # socket paths hold only 107 bytes
        subprocess.run(
            [sys.executable, "-m", "benchmarks", *selection, f"--results={file}", f"--page={page}"],
            cwd=Path(__file__).parent.parent,
            env=os.environ | {"PEERS_HOME": short_path},
            check=True,
        )
    measured = {sample.metric: sample.value for sample in results.load(file)}
    assert measured["rate"] > 0
    assert measured["wire"] > 200 * 12  # the values' entropy
    assert "| throughput | 200 | crdtd | rate " in page.read_text()
