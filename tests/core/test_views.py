"""A view is its base plus its client's writes, also those that the client made with no base."""

import random
from contextlib import suppress

import pytest

from crdtd.document import paths
from crdtd.document.difference import identity, whereabouts
from crdtd.document.reading import plain
from crdtd.errors import CrdtdError
from crdtd.lattice.objects import LIST
from tests.core.devices import Device, value_of
from tests.histories import exact, expected_after, nodes, random_operation
from tests.operations import move, remove, replace


def incr(by):
    return {"op": "incr", "path": "/n", "by": by}


def splice(at, delete=0, insert=""):
    return {"op": "splice", "path": "/t", "at": at, "delete": delete, "insert": insert}


def ensure(path, value, kind=None):
    return {"op": "ensure", "path": path, "value": value, "type": kind}


CASES = {
    "increments": ([incr(1)], incr(100), incr(1), {"n": 2}),
    "a new counter": ([ensure("", {})], incr(100), incr(1), {"n": 1}),
    "a new document": ([], ensure("/a/y", 1), ensure("/a/x", 2), {"a": {"x": 2}}),
    "an overwritten key": ([ensure("/k", 1)], replace("/k", 2), remove("/k"), {}),
    "an overwritten item": ([ensure("", [1, 2])], replace("/0", 9), remove("/0"), [2]),
    "an edited item": (
        [ensure("", [{"a": 1}, 2]), replace("/0/a", 2)],
        replace("/0/a", 3),
        remove("/0"),
        [2],
    ),
    "removing a moved item": ([ensure("", [1, 2, 3])], move("/0", "/1"), remove("/1"), [2, 3]),
    "moving it on": ([ensure("", [[], 2, 3])], move("/0", "/1"), move("/1", "/2"), [2, 3, []]),
    "initial text": ([ensure("/t", "abc", "text")], splice(0, 1), splice(1, 1), {"t": "ab"}),
}


@pytest.mark.parametrize(("start", "theirs", "ours", "seen"), CASES.values(), ids=CASES)
def test_saving_what_the_client_sees_changes_nothing(start, theirs, ours, seen):
    device = Device(1)
    for op in start:
        device.apply(op)
    base = device.replica.number
    device.apply(theirs, client="other")
    device.apply(ours)
    assert value_of(device.view("app", base).document) == seen
    number = device.replica.number
    device.put(seen, base=base)
    assert device.replica.number == number


def present_path(view, live, path):
    """Return the path of what a view has at `path`, if it is still alone in the same container."""
    old = paths.find_place(view, path)
    obj = identity(old, view.rivals(*old)[0][2])
    place = whereabouts(live, obj) if obj and old[0][0] == LIST else old
    if not place or place[0] != old[0] or len(view.claims(*old)) > 1:
        return None
    if [identity(place, fact[2]) for fact in live.claims(*place)] != [obj]:
        return None
    found = paths.Locator(live).of_place(place)
    return found and paths.render(found)


@pytest.mark.parametrize("seed", range(15))
def test_writes_with_and_without_a_base_have_their_effect_in_the_view(seed):
    rng, device = random.Random(seed), Device(seed)

    def write(client, base=None):
        view = device.view(client, base)
        op = random_operation(rng, value_of(view.document if view else device.document, True))
        with suppress(CrdtdError):
            device.apply(op, client=client, base=base)

    for _ in range(25):
        write("other")
    base = device.replica.number
    for _ in range(25):
        write(*rng.choice([("other",), ("other",), ("app", base)]))
        if not (view := device.view("app", base)):
            continue
        typed = value_of(view.document, True)
        path, name, _ = rng.choice(list(nodes(typed)))
        if not path or not (now := present_path(view.document, device.document, path)):
            continue
        op = incr(1) if name.endswith("counter") else rng.choice([remove(""), replace("", 7)])
        places = (
            paths.find_place(view.document, path),
            paths.find_place(device.document, paths.parse(now)),
        )
        if op["op"] == "replace" and places[0] != places[1]:
            op = remove("")  # a new value would stand where another moved the old one
        device.apply(op | {"path": now})
        expected = expected_after(plain(typed), op | {"path": paths.render(path)})
        assert exact(value_of(device.view("app", base).document)) == exact(expected), op
        assert exact(device.mirror) == exact(device.get())
