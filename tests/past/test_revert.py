import random
from functools import partial

import pytest

from crdtd.document.difference import Difference
from crdtd.document.revert import Reversal
from crdtd.document.substitutes import Substitutes
from crdtd.errors import Invalid, WrongType
from crdtd.replica.state import differences
from crdtd.testing import Daemon
from tests.operations import move, remove
from tests.past.devices import Device, typed


class Undoing(Device):
    def __init__(self):
        super().__init__(1)
        self.rows = []

    def tracked(self, act):
        """Return the change that `act` makes, and the value before it."""
        old, value = self.document.cells.copy(), repr(typed(self.document))
        act()
        new = self.document.cells.copy()
        return Difference(old, differences(old, new)), len(self.rows), value

    def undo(self, change, since, value):
        known = Substitutes(self.rows[since:])
        undone, _, before = self.tracked(
            lambda: self.write(lambda editor: Reversal(editor.transaction, change, known).run())
        )
        self.rows += known.added
        assert repr(typed(self.document)) == value
        return undone, len(self.rows), before


def walk_the_stack(seed):
    rng, device, undo, redo = random.Random(seed), Undoing(), [], []

    def edit():
        for _ in range(rng.choice([1, 1, 1, 3])):
            device.edit_at_random(rng)

    for _ in range(30):
        for _ in range(rng.randrange(5)):
            undo.append(device.tracked(edit))
            redo.clear()
        for source, target in (undo, redo), (redo, undo):
            for _ in range(min(len(source), rng.randrange(4))):
                try:
                    target.append(device.undo(*source.pop()))
                except WrongType:  # a type that only grows
                    undo.clear()
                    redo.clear()
                    break


def test_undo_and_redo_retrace_any_sequence_of_edits():
    for seed in (
        *range(10),
        87,
        116,
        134,
        193,
        243,
        269,
        334,
        366,
    ):  # the later ones mix moves and copies
        walk_the_stack(seed)


@pytest.mark.soak
def test_many_more_stacks():
    for seed in range(15, 400):
        walk_the_stack(seed)


@pytest.mark.parametrize(
    "transactions",
    [
        [[move("/l/1", "/a")], [move("/l/1", "/a"), remove("/l")]],
        [[move("/l/0", "/a"), remove("/l/0")], [move("/l/0", "/b")]],
        [[move("/l/1", "/l/0"), move("/l/1", "/a")], [move("/l/1", "/l/0")], [remove("/a")]],
    ],
    ids=["one displaces another", "the last returns first", "a neighbour is overtaken"],
)
def test_items_that_left_a_list_return_to_their_places(transactions):
    device = Undoing()
    device.apply({"op": "add", "path": "/l", "value": [1, 2, 3]})
    stack = [device.tracked(partial(device.apply, *ops)) for ops in transactions]
    for change in reversed(stack):
        device.undo(*change)
    assert typed(device.document) == {"l": [1, 2, 3]}


@pytest.fixture(scope="module")
def client():
    with Daemon() as daemon:
        yield daemon.client()


def splice(at, delete=0, insert=""):
    return [{"op": "splice", "path": "/t", "at": at, "delete": delete, "insert": insert}]


def test_keystrokes_in_a_burst_are_undone_and_redone_one_by_one(client):
    client.apply("keys", splice(0, insert="<>"))
    edits = [splice(at, insert=letter) for at, letter in enumerate("word", 1)]
    edits += [splice(1, 1), splice(1, 1)]
    versions = [reply.result() for reply in [client.pipeline.apply("keys", e) for e in edits]]
    client.apply("keys", splice(4, insert="!"))
    texts, undone = [], []
    for version in reversed(versions):
        undone.append(client.revert("keys", version))
        texts.append(client.get("keys", "/t"))
    assert texts == ["<ord>!", "<word>!", "<wor>!", "<wo>!", "<w>!", "<>!"]
    for version in reversed(undone[2:]):
        client.revert("keys", version)
    assert client.get("keys", "/t") == "<word>!"


def test_later_edits_are_kept(client):
    client.put("later", {"a": 1, "b": 1, "list": ["x"]})
    version = client.put("later", {"a": 2, "b": 2, "list": ["y", {"k": 1}, {"k": 2}, "x"]})
    client.apply("later", [{"op": "add", "path": "/list/1/edited", "value": True}])
    client.put("later", 3, path="/b")
    client.revert("later", version)
    assert client.get("later") == {"a": 1, "b": 3, "list": [{"k": 1, "edited": True}, "x"]}


def test_a_large_write_and_a_large_deletion(client):
    client.put("large", {"kept": 1})
    value = {"kept": 1} | {str(n): n for n in range(6000)}
    written = client.put("large", value)
    client.revert("large", client.delete("large"))
    assert client.get("large") == value
    client.put("large", 2, path="/later")
    client.revert("large", written)
    assert client.get("large") == {"kept": 1, "later": 2}


def test_a_revert_that_finds_nothing_to_do_is_safe_to_redo(client):
    first = client.put("idle", {"a": 1})
    version = client.put("idle", {"a": 2})
    client.put("idle", {"a": 3})
    client.revert("idle", client.revert("idle", version))
    assert client.get("idle") == {"a": 3}
    with pytest.raises(Invalid, match="not one of a change to this document"):
        client.revert("other", first)


def increment(by):
    return [{"op": "incr", "path": "/n", "by": by}]


def test_an_increment_is_taken_back_once(client):
    def revert(version, since=None):
        version = client.call("revert", doc="count", version=version, since=since)["version"]
        return version, client.get("count", "/n")

    first = client.apply("count", increment(1))
    replies = [client.pipeline.apply("count", increment(by)) for by in (1, 10, 100)]
    _, ten, hundred = [reply.result() for reply in replies]
    undone, _ = revert(ten)
    idle, count = revert(ten)
    assert count == revert(idle)[1] == 102
    assert revert(undone)[1] == revert(undone)[1] == 112
    assert revert(ten)[1] == 102
    whole, count = revert(hundred, since=first)
    assert count == revert(hundred)[1] == 1
    assert revert(whole)[1] == 102
    assert revert(hundred)[1] == 2
    assert revert(first)[1] == revert(first)[1] == 1


def test_two_clients_that_revert_one_increment_subtract_it_once_also_after_a_restart(daemon):
    one, other = daemon.client(), daemon.client()
    one.apply("count", increment(1))
    version = one.apply("count", increment(10))
    replies = [client.pipeline.revert("count", version) for client in (one, other)]
    one.pump(), other.pump()
    assert len({reply.result() for reply in replies}) == 2
    daemon.restart()
    daemon.cli("revert", "count", version)
    assert daemon.call("get", doc="count")["value"] == {"n": 1}
