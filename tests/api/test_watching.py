"""Notifications through the socket."""

import random

import pytest

from crdtd.client.patch import apply_patch
from crdtd.document.reading import Typed
from tests.histories import exact, random_operation


def typed_value(got):
    def walk(value, pointer):
        if isinstance(value, dict):
            value = {
                k: walk(v, f"{pointer}/{k.replace('~', '~0').replace('/', '~1')}")
                for k, v in value.items()
            }
        elif isinstance(value, list):
            value = [walk(item, f"{pointer}/{index}") for index, item in enumerate(value)]
        return Typed(got["types"][pointer], value) if pointer in got["types"] else value

    return walk(got["value"], "")


@pytest.mark.parametrize("seed", range(3))
def test_notifications_at_any_path_give_what_get_gives(shared, connect, doc, seed):
    rng = random.Random(seed)
    writers, watching = [connect(daemon) for daemon in shared.daemons], connect(shared.daemons[0])
    writers[0].call("put", doc=doc, value={"a": [[1], {"b": 2}], "b": {}})
    shared.settle()
    forms = [
        {"path": p, "format": f} for p in ("", "/a", "/a/1", "/b/c") for f in ("splice", "rfc6902")
    ]
    opened = {
        (w := watching.call("watch", doc=doc, **form))["watch"]: [form, w["value"]]
        for form in forms
    }
    for _ in range(200):
        writer = rng.choice(writers)
        writer.send(("get", {"doc": doc, "types": True}))
        got = writer.reply().get("result")
        writer.send(
            ("apply", {"doc": doc, "ops": [random_operation(rng, got and typed_value(got))]})
        )
        writer.reply()
    shared.settle()
    expected = {}
    for watch, (form, _) in opened.items():
        watching.send(("get", {"doc": doc, "path": form["path"]}))
        expected[watch] = exact(watching.reply().get("result", {}).get("value"))
    while watching.notifications or any(exact(opened[w][1]) != expected[w] for w in opened):
        change = watching.notification()
        form, value = opened[change["watch"]]
        assert form["format"] == "splice" or all(op["op"] != "splice" for op in change["ops"])
        opened[change["watch"]][1] = apply_patch(value, change["ops"])


def test_a_prefix_watch_marks_creation_and_deletion(shared, line):
    remote = shared.daemons[1]
    line.call("watch", prefix="p/", path="/title")
    remote.call("put", doc="elsewhere", value={})
    remote.call("put", doc="p/1", value={"title": "one"})
    created = line.notification()
    assert (created["doc"], created["created"]) == ("p/1", True)
    assert created["device"] == remote.call("status")["device"]["id"]
    assert apply_patch(None, created["ops"]) == "one"
    remote.call("delete", doc="p/1")
    assert line.notification()["deleted"]


def test_since_resumes_with_the_missed_changes_after_a_restart(daemon, connect):
    version = daemon.call("put", doc="d", value={"a": 1, "long": "x" * 1000})["version"]
    daemon.call("put", doc="d", path="/a", value=2)
    daemon.call("put", doc="e", value=1)
    daemon.restart()
    line = connect(daemon)
    assert "value" not in line.call("watch", doc="d", since=version)
    assert line.notification()["ops"] == [{"op": "replace", "path": "/a", "value": 2}]
    line.call("watch", prefix="", since=version)
    assert {line.notification()["doc"], line.notification()["doc"]} == {"d", "e"}
    assert line.call("watch", doc="e", since="1-00000000")["value"] == 1


def test_unwatch_ends_notifications(line, doc):
    watch = line.call("watch", doc=doc)
    assert watch["value"] is None
    line.call("unwatch", watch=watch["watch"])
    line.call("put", doc=doc, value=1)
    assert line.refusal("unwatch", watch=watch["watch"]) == "not_found"
    assert not line.notifications


@pytest.mark.parametrize("form", ["prefix", "since"])
def test_a_watcher_learns_that_a_conflict_older_than_it_is_settled(shared, line, doc, form):
    other = shared.daemons[0]
    base = other.call("put", doc=doc, value={"k": 0})["version"]
    other.call("put", doc=doc, value={"k": 1})
    version = other.call("put", doc=doc, value={"k": 2}, base=base)["version"]
    line.call("watch", **({"prefix": doc} if form == "prefix" else {"doc": doc, "since": version}))
    other.call("apply", doc=doc, ops=[{"op": "replace", "path": "/k", "value": 2}])
    line.call("get", doc=doc)
    assert [(change["ops"], change["conflicts"]) for change in line.notifications] == [([], 0)]
