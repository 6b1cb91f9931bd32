"""Recorded typing, and runs that must not interleave."""

import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdtd.lattice import runs
from crdtd.lattice.delta import Delta
from crdtd.lattice.facts import join
from tests.core.devices import Device, meet, value_of


def splice(at, delete=0, insert=""):
    return {"op": "splice", "path": "", "at": at, "delete": delete, "insert": insert}


def trace(public_data, name):
    return json.loads(
        gzip.decompress((public_data / f"editing-traces/{name}.json.gz").read_bytes())
    )


@pytest.mark.parametrize("name", ["automerge-paper", "sveltecomponent"])
def test_a_sequential_trace_reaches_a_remote_watcher(name, public_data, pair):
    recorded, (a, b) = trace(public_data, name), pair
    with a.client() as writer, b.client() as reader:
        watch = reader.watch("t")
        replies = [
            writer.pipeline.apply("t", [splice(*p) for p in txn["patches"]])
            for txn in recorded["txns"]
        ]
        assert len({reply.result() for reply in replies}) == len(replies)
        while watch.value != recorded["endContent"]:
            watch.next(timeout=60)
    b.restart()
    assert b.call("get", doc="t")["value"] == recorded["endContent"]


def test_the_concurrent_trace_replays(public_data):
    recorded = trace(public_data, "friendsforever-concurrent")
    authors = [Device(seed, watched=False) for seed in range(2)]
    made, known, delivered = [[], []], [], [0, 0]
    for txn in recorded["txns"]:
        agent = txn["agent"]
        seen = [max((known[parent][a] for parent in txn["parents"]), default=0) for a in (0, 1)]
        author = authors[agent]
        author.replica.apply(map(Delta.parse, made[1 - agent][delivered[agent] : seen[1 - agent]]))
        author.replica.commit()
        delivered[agent] = seen[1 - agent]
        author.apply(*(splice(*patch[:3]) for patch in txn["patches"]))
        made[agent].append(author.deltas[-1])
        seen[agent] += 1
        known.append(seen)
    assert author.get() == value_of(author.reopened()) == recorded["endContent"]


@pytest.mark.parametrize("seed", range(40))
def test_concurrent_runs_stay_together_in_any_direction_and_across_restarts(seed):
    rng = random.Random(seed)
    devices = [Device(seed * 10 + index) for index in range(3)]
    devices[0].apply(splice(0, 0, "<__>"))
    meet(*devices)
    rng.choice(devices).apply(splice(1, 2))
    meet(*devices)
    words = ["abcde", "12345", "VWXYZ"]
    for device, word in zip(devices, words, strict=True):
        backwards = rng.random() < 0.5
        for index, letter in enumerate(word[::-1] if backwards else word):
            device.apply(splice(1 if backwards else 1 + index, 0, letter))
            if rng.random() < 0.3:
                device.replica.renew_identity()
    meet(*devices)
    [text] = {device.get() for device in devices}
    assert all(word in text for word in words)


def test_typing_keeps_no_object_per_character():
    device = Device(1)
    for at in range(1000):
        device.apply(splice(at, 0, "x"))
    [(_, _, (_, text))] = device.document.rivals("", "")
    assert len(list(device.document.sequence(text).pieces())) <= 1000 // runs.BLOCK + 3


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(*[st.tuples(st.integers(0, 20), st.sets(st.integers(1, 20))) for _ in range(3)])
def test_the_join_of_runs_obeys_the_laws(a, b, c):
    def state(seen, removed):
        kept = [(n, 7, n, 1, chr(96 + n)) for n in range(1, seen + 1) if n not in removed]
        return runs.encode(kept), {7: seen}

    def both(left, right):
        return join("c", *left, *right), {7: max(left[1][7], right[1][7])}

    x, y, z = state(*a), state(*b), state(*c)
    assert both(x, x) == x
    assert both(x, y) == both(y, x)
    assert both(both(x, y), z) == both(x, both(y, z))
    removed = {n for seen, gone in (a, b) for n in gone if n <= seen}
    assert both(x, y) == state(max(a[0], b[0]), removed)
