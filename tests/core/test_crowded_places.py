"""Moved list items let one transaction's values, which share a dot, meet in one place."""

import random

import msgspec
import pytest

from crdtd.document import conflicts, paths
from crdtd.document.operations import Operation
from crdtd.document.reading import plain
from tests.core.devices import Device, conflicts_of, meet, value_of
from tests.core.test_histories import check
from tests.histories import exact, expected_after, nodes
from tests.operations import move, replace

SEEDS = [*range(25), *(pytest.param(s, marks=pytest.mark.soak) for s in range(25, 500))]


def pair(value):
    a, b = Device(1), Device(2)
    a.put(value)
    b.pull(a)
    return a, b


def keep(device, value):
    [(path, rivals)] = conflicts.find(device.document)
    chosen = rivals[conflicts_of(device.document)[path].index(value)]
    device.apply({"op": "resolve", "path": paths.render(path), "keep": conflicts.value_id(chosen)})


def test_an_item_that_moved_to_the_root_can_be_kept():
    a, b = pair({"l": ["item"]})
    a.apply(move("/l/0", ""))
    b.put(1, "/k")
    meet(a, b)
    keep(a, "item")
    assert (a.get(), conflicts_of(a.document)) == ("item", {})


@pytest.mark.parametrize("kept", ["item", "scalar"])
def test_either_of_one_transactions_values_can_be_kept(kept):
    a, b = pair({"l": [0], "k": 0})
    a.apply(replace("/l/0", "item"), replace("/k", "scalar"))
    b.apply(move("/l/0", "/k"))
    meet(a, b)
    keep(a, kept)
    assert (a.get(), conflicts_of(a.document)) == ({"l": [], "k": kept}, {})


@pytest.mark.parametrize("kept", ["x", "y"])
def test_the_kept_item_keeps_its_identity(kept):
    a, b = pair({"x": ["x"], "y": ["y"]})
    absent = Device(3)
    absent.pull(a)
    a.apply(move("/x/0", "/k"))
    b.apply(move("/y/0", "/k"))
    meet(a, b)
    keep(a, kept)
    absent.put(0, "/later")  # so that its move is the newest
    absent.apply(move(f"/{kept}/0", "/later"))
    a.pull(absent)
    assert a.get() == {"x": [], "y": [], "later": kept}


@pytest.mark.parametrize("order", [1, -1])
def test_one_transaction_writes_a_moved_item_and_the_position_that_it_left(order):
    a, b = pair({"l": [0]})
    a.apply(replace("/l/0", {}))
    b.apply(move("/l/0", "/k"))
    meet(a, b)
    a.apply(*[replace("/k", "item"), replace("/l/0", {"new": 1})][::order])
    b.pull(a)
    assert a.get() == b.get() == {"k": "item", "l": [{"new": 1}]}


def crowding_operation(rng, document):
    """Return an operation on one of few places, and the plain operation that it must equal."""
    if rng.random() < 0.3 and (found := conflicts.find(document)):
        path, rivals = rng.choice(found)
        kept, pointer = rng.randrange(len(rivals)), paths.render(path)
        resolve = {"op": "resolve", "path": pointer, "keep": conflicts.value_id(rivals[kept])}
        return resolve, replace(pointer, conflicts_of(document)[path][kept])
    found = list(nodes(value_of(document, typed=True)))
    if found[0][1] != "map":
        op = replace("", {"l": [1, 2, 3]})
        return op, op
    path, _, _ = rng.choice(found[1:] or found)
    pointer, roll, number = paths.render(path), rng.random(), rng.randrange(1000)
    parent, kind, _ = rng.choice([node for node in found if node[1] != "scalar"])
    target = (*parent, "0" if kind == "list" else rng.choice("ab"))
    if roll < 0.1 or not path:
        op = {"op": "add", "path": paths.render(target), "value": [number, number + 1]}
    elif roll < 0.15:
        op = {"op": "remove", "path": pointer}
    elif roll < 0.55 or (kind == "list" and parent != path[:-1]) or len(parent) > 1:
        op = replace(pointer, rng.choice([number, number, {"n": number}]))
    else:
        op = move(pointer, "" if target[: len(path)] == path else paths.render(target))
    return op, op


@pytest.mark.parametrize("seed", SEEDS)
def test_each_operation_of_a_long_transaction_does_what_it_says(seed):
    rng = random.Random(seed)
    devices = [*pair({"l": [1, 2, 3]}), Device(3)]
    meet(*devices)

    def transaction(editor):
        for _ in range(rng.randint(1, 4)):
            old = plain(value_of(editor.document))
            op, equal = crowding_operation(rng, editor.document)
            msgspec.convert(op, Operation).run(editor)
            assert exact(value_of(editor.document)) == exact(expected_after(old, equal)), op

    for _ in range(40):
        device, other = rng.sample(devices, 2)
        device.run(transaction) if rng.random() < 0.6 else device.pull(other)
        check(device)
        for _, rivals in conflicts.find(device.document):
            assert len(set(map(conflicts.value_id, rivals))) == len(rivals)
    meet(*devices)
    assert len({device.root() for device in devices}) == 1
