import pytest

from crdtd.client import Invalid, WrongType
from crdtd.client.editing import LiveDocument
from tests.editing.editors import named_client, pump_until


def test_indexes_mean_what_the_app_shows(devices, doc):
    other = devices[0].client()
    other.put(doc, {"items": ["milk", "eggs", "tea"]})
    shown = []
    with LiveDocument(named_client(devices[0]), doc, "/items", on_change=shown.append) as items:
        other.apply(doc, [{"op": "add", "path": "/items/0", "value": "bread"}])
        items.apply({"op": "remove", "path": "/1"})
        items.apply({"op": "move", "from": "/1", "path": "/0"})
        items.put("oat milk", "/1")
        assert items.value == ["tea", "oat milk"]
    assert items.value == other.get(doc, "/items")
    assert [item for item in items.value if item != "bread"] == ["tea", "oat milk"]
    assert shown == [["milk", "eggs", "tea"], items.value]


def test_every_operation_shows_as_the_daemon_will_do_it(devices, doc):
    with LiveDocument(named_client(devices[0]), doc) as live:
        live.apply({"op": "incr", "path": "/stats/visits"}, {"op": "add", "path": "/a", "value": 1})
        live.apply({"op": "ensure", "path": "/tasks", "type": "list"})
        live.apply({"op": "splice", "path": "/tasks", "at": 0, "insert": [{"do": "x"}]})
        live.apply({"op": "splice", "path": "/tasks/0/note", "at": 0, "insert": "hi"})
        live.apply(*({"op": "include", "path": "/tags", "value": tag} for tag in "abb"))
        live.apply({"op": "exclude", "path": "/tags", "value": "a"})
        live.put(12, "/font/size")
        predicted = live.value
    assert predicted == devices[0].client().get(doc)


def test_a_write_that_changes_nothing_holds_nothing_back(devices, doc):
    other = devices[0].client()
    other.put(doc, {"a": 1})
    with LiveDocument(named_client(devices[0]), doc) as live:
        other.put(doc, 2, path="/b")
        live.put(1, "/a")
    assert live.value == {"a": 1, "b": 2}


def test_overwriting_an_unseen_value_is_a_conflict(devices, doc):
    other = devices[0].client()
    other.put(doc, {"title": "old"})
    with LiveDocument(named_client(devices[0]), doc) as live:
        other.put(doc, "theirs", path="/title")
        live.put("ours", "/title")
    assert live.conflicts == 1
    assert {rival["value"] for rival in other.conflicts(doc)[0]["values"]} == {"ours", "theirs"}


def test_a_refusal_rolls_back_its_own_value_and_no_other(devices, doc):
    client, errors = named_client(devices[0]), []
    client.put(doc, {"plain": 1})
    live = LiveDocument(client, doc, on_error=lambda *failure: errors.append(failure))
    with live, LiveDocument(client, f"{doc}2") as bystander:
        live.put("kept", "/before")
        live.apply({"op": "incr", "path": "/plain"})
        live.put("dropped", "/after")
        bystander.put("kept", "/queued behind")
    [(error, unsaved)] = errors
    assert type(error) is WrongType
    assert unsaved == {"plain": 2, "before": "kept", "after": "dropped"}
    assert live.value == client.get(doc) == {"plain": 1, "before": "kept"}
    assert client.get(f"{doc}2") == {"queued behind": "kept"}


def test_errors_are_raised_when_nobody_handles_them(devices, doc):
    client = named_client(devices[0])
    client.put(doc, {"plain": 1})
    live = LiveDocument(client, doc)
    pump_until(lambda: live.ready, live)
    for op in {"op": "remove", "path": "/nothing"}, {"op": "resolve", "path": "", "keep": "1"}:
        with pytest.raises(Invalid):
            live.apply({"op": "add", "path": "/a", "value": 1}, op)
    assert live.value == {"plain": 1}
    live.apply({"op": "incr", "path": "/plain"})
    with pytest.raises(WrongType):
        pump_until(lambda: live.settled, live)
