"""Runs the examples in docs/data-types.md, each on its own document, in one partition."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.histories import TYPES, exact

MANUAL = (Path(__file__).parents[2] / "docs/data-types.md").read_text()
EXAMPLES = [
    [line.split(maxsplit=1) for line in block.splitlines()]
    for block in re.findall(r"```example\n(.*?)```", MANUAL, re.DOTALL)
]


def run(step, daemon):
    script = [f'crdtd() {{ "{sys.executable}" -m crdtd "$@"; }}']
    for number, example in enumerate(EXAMPLES):
        script += [f"DOC=d{number}; {line} || exit 1" for who, line in example if who == step]
    subprocess.run(["bash", "-c", "\n".join(script)], env=daemon.env, check=True)


def test_every_example_gives_what_the_manual_says(cluster):
    a, b = cluster.paired(2)
    run("start", a)
    cluster.settle()
    cluster.partition([a], [b])
    run("A", a)
    run("B", b)
    cluster.heal()
    cluster.settle()
    for number, (*_, (outcome, expected)) in enumerate(EXAMPLES):
        conflicts = b.call("conflicts", doc=f"d{number}")["conflicts"]
        if outcome == "merged":
            assert (b.call("get", doc=f"d{number}")["value"], conflicts) == (
                json.loads(expected),
                [],
            )
        else:
            [conflict] = conflicts
            values = sorted((value["value"] for value in conflict["values"]), key=exact)
            assert f"{conflict['path']} {json.dumps(values)}" == expected


def test_the_manual_covers_every_type():
    assert all(f"| `{name}` |" in MANUAL for name in TYPES)
