"""Seeded keys and values, and the public data in CRDTD_TEST_DATA."""

import gzip
import json
import os
import random
from pathlib import Path

from benchmarks.cell import Skipped

rng = random.Random(1)


def key(index: int) -> str:
    return f"key-{index:07d}"


def value() -> str:
    return f"{rng.getrandbits(96):024x}"


def entries(count: int) -> dict[str, str]:
    return {key(index): value() for index in range(count)}


def public(name: str) -> bytes:
    folder = os.environ.get("CRDTD_TEST_DATA")
    if not folder:
        raise Skipped(f"set CRDTD_TEST_DATA to the folder that holds {name}")
    return gzip.decompress(Path(folder, name).read_bytes())


def moby_dick(length: int) -> str:
    return public("documents/moby-dick.txt.gz").decode()[:length]


def keystrokes(count: int) -> tuple[list[list], str]:
    """Return the automerge-paper trace's first `[at, delete, insert]`, and the text they leave."""
    trace = json.loads(public("editing-traces/automerge-paper.json.gz"))
    patches = [transaction["patches"][0] for transaction in trace["txns"][:count]]
    text = bytearray()  # the trace is ASCII
    for at, delete, insert in patches:
        text[at : at + delete] = insert.encode()
    return patches, text.decode()
