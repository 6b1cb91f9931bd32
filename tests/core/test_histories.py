"""Random histories over every operation and type, checked against the model and the laws."""

import random
from contextlib import suppress

import pytest

from crdtd.document import conflicts, paths
from crdtd.document.reading import plain
from crdtd.errors import CrdtdError
from crdtd.replica import past
from tests.core.devices import DOC, Device, Document, conflicts_of, meet, value_of
from tests.core.model import Model
from tests.histories import SETS, exact, expected_after, mutated, nodes, random_operation

SEEDS = [*range(40), *(pytest.param(s, marks=pytest.mark.soak) for s in range(40, 2000))]


def write(rng, device, client="app", base=None):
    """Make one random change, and check its effect on the document as its author saw it."""

    def seen(typed=False):
        view = device.view(client, base)
        return value_of(view.document if view else device.document, typed)

    typed = seen(True)
    old, roll = plain(typed), rng.random()
    try:
        if roll < 0.1 and old is not None:
            device.put(new := mutated(rng, old), client=client, base=base)
            if not any(name in SETS for _, name, _ in nodes(typed)):
                assert exact(seen()) == exact(new)
        elif roll < 0.2 and base is None and (found := conflicts.find(device.document)):
            path, rivals = rng.choice(found)
            kept = rng.randrange(len(rivals))
            new = {"op": "replace", "path": paths.render(path)}
            new["value"] = conflicts_of(device.document)[path][kept]
            device.apply(
                {"op": "resolve", "path": new["path"], "keep": conflicts.value_id(rivals[kept])}
            )
            assert exact(seen()) == exact(expected_after(old, new))
            assert path not in conflicts_of(device.document)
        else:
            op = random_operation(rng, typed)
            device.apply(op, client=client, base=base)
            assert exact(seen()) == exact(expected_after(old, op)), op
    except CrdtdError:
        assert exact(seen()) == exact(old)


def check(device):
    value, found = device.get(), conflicts_of(device.document)
    model = Model(device.deltas)
    assert exact(value) == exact(model.value())
    assert exact(sorted(found.items())) == exact(sorted(model.conflicts.items()))
    assert exact(value_of(device.reopened())) == exact(value)
    assert conflicts.count(device.reopened()) == conflicts.count(device.document) == len(found)
    assert exact(device.mirror) == exact(value)


def history(seed, steps, after_each=lambda device: None):
    rng = random.Random(seed)
    devices = [Device(seed * 10 + index) for index in range(3)]
    bases = dict.fromkeys(devices, 0)
    for _ in range(steps):
        device, other = rng.sample(devices, 2)
        device.time += rng.random()
        roll = rng.random()
        if roll < 0.6:
            write(rng, device)
        elif roll < 0.72:
            bases[device] = rng.choice(
                [bases[device], rng.randint(bases[device], device.replica.number)]
            )
            write(rng, device, "editor", bases[device])
        elif roll < 0.74:
            with suppress(CrdtdError):  # a transaction that fails halfway
                op = random_operation(rng, device.get(True))
                device.apply(op, {"op": "test", "path": "/no/such", "value": 1})
        elif roll < 0.92:
            device.pull(other, rng.choice([1, 3, None, None]))
        elif roll < 0.96:
            device.join(other)
        else:
            device.checkpoint()
        after_each(device)
    return devices


@pytest.mark.parametrize("seed", SEEDS)
def test_every_step_agrees_with_the_model_and_with_notifications(seed):
    devices = history(seed, 120, check)
    meet(*devices)
    for device in devices:
        check(device)
    assert len({device.root() for device in devices}) == 1


def joined(*devices):
    result = Device(0, watched=False)
    for device in devices:
        result.join(device)
    return result


@pytest.mark.parametrize("seed", range(25))
def test_the_join_obeys_its_laws_and_deltas_give_the_same(seed):
    a, b, c = history(seed + 5000, 60)
    assert joined(a, a).root() == a.root()
    assert joined(a, b).root() == joined(b, a).root()
    assert joined(joined(a, b), c).root() == joined(a, joined(b, c)).root()
    by_deltas = Device(1)
    for device in (c, a, b):
        by_deltas.pull(device)
    assert by_deltas.root() == joined(a, b, c).root()


@pytest.mark.parametrize("seed", range(10))
def test_every_earlier_version_reads_as_it_did(seed):
    seen = {}
    history(seed + 6000, 80, lambda d: seen.update({(d, d.replica.number): exact(d.get())}))
    for (device, number), value in seen.items():
        assert exact(value_of(Document(past.cells_at(device.replica, DOC, number)))) == value
