import os
import subprocess
import sys
from pathlib import Path

import pytest

from crdtd.errors import CrdtdError
from crdtd.sync import PeerError
from tests.simulator.bugs import BUGS
from tests.simulator.fuzzing import ATTACKS, fuzz
from tests.simulator.story import SHORT_SEEDS, simulate
from tests.simulator.world import Failed


def batches(quick, total, size):
    """Ranges of seeds, of which those past `quick` are left to the soak."""
    return [
        pytest.param(
            range(first, first + size),
            id=f"{first}-{first + size - 1}",
            marks=[pytest.mark.soak] if first >= quick else [],
        )
        for first in range(0, total, size)
    ]


@pytest.mark.parametrize("seeds", batches(quick=SHORT_SEEDS, total=10_000, size=50))
def test_nothing_is_lost_under_faults(seeds):
    worlds = (simulate(seed).seen for seed in seeds)
    assert sum(seen["acknowledged writes"] for seen in worlds) > 5 * len(seeds)


@pytest.mark.parametrize("seeds", batches(quick=10, total=500, size=10))
@pytest.mark.parametrize("attack", ATTACKS)
def test_bad_input_is_refused_or_harmless(attack, seeds):
    seen = [fuzz(attack, seed).seen for seed in seeds]
    assert all(sum(counts[outcome] for counts in seen) for outcome in ("accepted", "refused"))


@pytest.mark.parametrize("plant", BUGS, ids=lambda plant: plant.__name__)
def test_a_planted_bug_is_caught(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(Failed, match=r"Replay it with: python -m tests.simulator \d+") as caught:
        for seed in range(SHORT_SEEDS, SHORT_SEEDS + 200):
            simulate(seed)
    print(caught.value)
    symptoms = AssertionError, CrdtdError, PeerError
    assert isinstance(caught.value.__cause__, symptoms), "the plant itself is broken"
    monkeypatch.undo()
    simulate(seed)


def test_a_seed_replays_exactly_in_another_process():
    outputs = [
        subprocess.run(
            [sys.executable, "-m", "tests.simulator", "200", "3", "-v"],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            check=True,
        ).stdout
        for hash_seed in "12"
    ]
    assert outputs[0] == outputs[1]
    assert b"passed: 3" in outputs[0]
