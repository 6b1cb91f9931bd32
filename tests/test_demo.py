import json
import subprocess
import sys
from pathlib import Path


def test_the_demo_merges_every_edit():
    demo = Path(__file__).parents[1] / "examples/demo.py"
    shown = subprocess.check_output([sys.executable, demo], text=True, timeout=300)
    merged, _ = json.JSONDecoder().raw_decode(shown.rpartition("crdtd get trip")[2].lstrip())
    assert merged.pop("title") in ("Lisbon", "Porto")
    assert merged == {
        "notes": "Leave early on Friday. Back on Monday.",
        "pack": ["passport"],
        "spent": 65,
        "tasks": [{"do": "Book the train"}, {"do": "Find a hotel with parking"}],
    }
    conflicts = shown.partition("crdtd conflicts")[2]
    assert "Lisbon" in conflicts and "Porto" in conflicts
    roots = [line.split()[-1] for line in shown.splitlines() if " root " in line]
    assert roots == roots[:1] * 3
