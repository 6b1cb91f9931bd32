"""The merge rules, on real daemons that edit apart."""

import random
import time
from contextlib import contextmanager

import pytest

from tests.histories import exact


class Story:
    def __init__(self, cluster, doc):
        self.cluster, self.doc = cluster, doc
        self.a, self.b, self.c = cluster.daemons

    def start(self, value):
        self.a.call("put", doc=self.doc, value=value)
        self.cluster.settle()

    def do(self, daemon, op, path, **more):
        if "origin" in more:
            more["from"] = more.pop("origin")
        daemon.call("apply", doc=self.doc, ops=[{"op": op, "path": path, **more}])

    @contextmanager
    def apart(self):
        self.cluster.partition(*([daemon] for daemon in self.cluster.daemons))
        try:
            yield self.cluster.daemons
        finally:
            self.cluster.heal()

    def value(self):
        self.cluster.settle()
        values = [daemon.call("get", doc=self.doc)["value"] for daemon in self.cluster.daemons]
        assert len(set(map(exact, values))) == 1
        return values[0]

    def conflicts(self):
        self.cluster.settle()
        return {c["path"]: c["values"] for c in self.a.call("conflicts", doc=self.doc)["conflicts"]}


@pytest.fixture
def story(shared, doc):
    return Story(shared, doc)


def test_first_writes_to_one_container_merge_unless_types_clash(story):
    with story.apart() as (a, b, _):
        a.cli("set", story.doc, "/cfg/logo", "star")
        b.cli("set", story.doc, "/cfg/colour", "red")
        story.do(a, "incr", "/hits")
        story.do(b, "incr", "/hits")
        story.do(a, "incr", "/clash")
        story.do(b, "include", "/clash", value=1)
        story.do(a, "add", "/assigned", value={"x": 1})
        story.do(b, "add", "/assigned", value={"y": 2})
    value = story.value()
    assert (value["cfg"], value["hits"]) == ({"logo": "star", "colour": "red"}, 2)
    rivals = {
        path: sorted(exact(v["value"]) for v in values)
        for path, values in story.conflicts().items()
    }
    assert rivals == {"/clash": ["1", "[1]"], "/assigned": ['{"x": 1}', '{"y": 2}']}


def test_an_edit_revives_a_removed_item_or_document_whole(story):
    story.start({"tasks": [{"title": "old", "tags": ["x"]}, {"title": "untouched"}]})
    with story.apart() as (a, b, _):
        story.do(a, "splice", "/tasks", at=0, delete=2)
        story.do(b, "replace", "/tasks/0/title", value="new")
    assert story.value() == {"tasks": [{"title": "new", "tags": ["x"]}]}
    with story.apart() as (a, b, _):
        a.call("delete", doc=story.doc)
        story.do(b, "add", "/tasks/0/tags/-", value="y")
    assert story.value() == {"tasks": [{"title": "new", "tags": ["x", "y"]}]}
    assert {"doc": story.doc} in story.c.call("list")["docs"]
    story.c.call("delete", doc=story.doc)
    story.do(story.c, "ensure", "/tasks", type="list")
    assert story.value() == {"tasks": []}


def test_saving_a_whole_object_writes_only_what_changed(story):
    cards = [{"id": n, "done": False} for n in range(3)]
    story.start({"a": 1, "b": 2, "cards": cards})
    with story.apart() as (a, b, _):
        story.do(a, "replace", "/a", value=3)
        story.do(a, "replace", "/cards/0/done", value=True)
        b.call("put", doc=story.doc, value={"a": 1, "b": 4, "cards": [*cards[1:], cards[0]]})
    assert story.value() == {"a": 3, "b": 4, "cards": [*cards[1:], {"id": 0, "done": True}]}
    assert not story.conflicts()


def test_equal_defaults_give_one_copy_and_edits_to_them_hold(story):
    with story.apart() as (a, b, _):
        for daemon in (a, b):
            story.do(daemon, "ensure", "/l", type="list", value=[{"on": False}, "gone", "end"])
            story.do(daemon, "ensure", "/t", type="text", value="hello")
        story.do(a, "replace", "/l/0/on", value=True)
        story.do(a, "remove", "/l/1")
        story.do(b, "add", "/l/-", value="b")
        story.do(a, "splice", "/t", at=0, delete=1, insert="J")
        story.do(b, "splice", "/t", at=5, insert="!")
    assert story.value() == {"l": [{"on": True}, "end", "b"], "t": "Jello!"}
    assert not story.conflicts()


@pytest.mark.parametrize("card", [{"title": "old"}, "old"])
def test_two_moves_and_an_edit_leave_one_edited_card(story, card):
    story.start({"todo": [card], "doing": [], "done": []})
    with story.apart() as (a, b, c):
        story.do(a, "move", "/doing/0", origin="/todo/0")
        story.do(b, "move", "/done/0", origin="/todo/0")
        story.do(c, "replace", "/todo/0" if card == "old" else "/todo/0/title", value="new")
    cards = [item for column in story.value().values() for item in column]
    assert cards == ["new" if card == "old" else {"title": "new"}]


def test_a_move_beats_a_removal_and_a_cycle_loses_nothing(story):
    story.start({"x": {"n": 1}, "y": {"n": 2}, "l": ["item"]})
    with story.apart() as (a, b, _):
        story.do(a, "move", "/y/x", origin="/x")
        story.do(b, "move", "/x/y", origin="/y")
        story.do(a, "move", "/kept", origin="/l/0")
        story.do(b, "remove", "/l/0")
    nestings = [{"x": {"n": 1, "y": {"n": 2}}}, {"y": {"n": 2, "x": {"n": 1}}}]
    assert story.value() in [{**nesting, "l": [], "kept": "item"} for nesting in nestings]


def test_conflicts_are_counted_named_and_settled(story, line):
    story.start({})
    line.call("watch", doc=story.doc)
    with story.apart() as (a, b, _):
        story.do(a, "add", "/l", value=["from a"])
        story.do(b, "add", "/l", value=["from b"])
        story.do(a, "add", "/t", value="a", type="text")
        story.do(b, "add", "/t", value="b", type="text")
    found = story.conflicts()
    assert {value["device_name"] for value in found["/l"]} == {"a", "b"}
    while line.notification()["conflicts"] != 2:
        pass
    counted = story.a.call("status")["spaces"][0]["conflicts"]
    story.do(story.a, "move", "/l/-", origin="/0", source=found["/l"][1]["id"])
    story.do(story.a, "resolve", "/l", keep=found["/l"][0]["id"])
    story.do(story.a, "resolve", "/t", keep=found["/t"][1]["id"])
    story.do(story.a, "splice", "/t", at=1, insert="!")
    value = story.value()
    assert (sorted(value["l"]), value["t"]) == (["from a", "from b"], found["/t"][1]["value"] + "!")
    assert story.a.call("status")["spaces"][0]["conflicts"] == counted - 2
    while line.notification()["conflicts"] != 0:
        pass


def test_a_transfer_cut_at_random_points_never_shows_a_removal(cluster, connect):
    a, b, c = cluster.paired(3)
    watchers = [connect(daemon) for daemon in (b, c)]
    for watcher in watchers:
        watcher.call("watch", doc="d")
    cluster.partition([a], [b, c])
    value = {f"key{n}": f"{random.Random(n).getrandbits(512):x}" for n in range(10_000)}
    a.call("put", doc="d", value=value)
    rng = random.Random(1)
    for round_ in range(4):
        cluster.partition([a, b], [c])
        time.sleep(rng.random() * 0.1)
        cluster.partition([a], [b, c])
        c.call("put", doc="d", path=f"/c{round_}", value=(value.setdefault(f"c{round_}", 1)))
    cluster.heal()
    cluster.settle()
    for watcher in watchers:
        assert watcher.call("get", doc="d")["value"] == value
        seen = {}
        while seen != value:
            for op in watcher.notification()["ops"]:
                newer = seen | {op["path"][1:]: op["value"]} if op["path"] else op["value"]
                assert op["op"] != "remove" and seen.keys() <= newer.keys()
                seen = newer
