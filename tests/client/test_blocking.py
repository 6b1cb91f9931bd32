import select

import pytest

from crdtd.client import (
    Client,
    DaemonUnreachable,
    Invalid,
    NotFound,
    TestFailed,
    Timeout,
    WrongType,
)

INCREMENT = [{"op": "incr", "path": "/n"}]


def test_values_come_back_exactly(shared, doc):
    value = {"big": 2**70, "float": 1.0, "none": None, "text": "null\n😀"}
    client = shared.client()
    version = client.put(doc, value)
    assert repr(client.read(doc)["value"]) == repr(value)
    assert client.read(doc)["version"] == version
    assert client.list(doc, path="/big")["docs"] == [{"doc": doc, "value": 2**70}]


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], "\ud800", object()], ids=type)
def test_what_json_cannot_hold_is_refused_before_sending(shared, value):
    with pytest.raises(Invalid, match="cannot be written as JSON"):
        shared.client().put("unsent", {"x": value})


def test_errors_are_typed_and_leave_the_client_usable(shared, doc):
    client = shared.client()
    with pytest.raises(NotFound):
        client.get(doc)
    client.put(doc, {"n": "text"})
    with pytest.raises(WrongType):
        client.apply(doc, INCREMENT)
    assert client.get(doc, "/n") == "text"


def test_a_transaction_is_all_or_nothing(shared, doc):
    client = shared.client()
    with client.transaction(doc) as transaction:
        transaction.ensure("/items", "list", ["a"])
        transaction.append("/items", "b")
        transaction.move("/items/1", "/items/0")
        transaction.splice("/text", 0, insert="hi")
        transaction.include("/tags", "x")
    with pytest.raises(TestFailed), client.transaction(doc) as refused:
        refused.incr("/n")
        refused.test("/text", "other")
    with pytest.raises(KeyError), client.transaction(doc) as abandoned:
        abandoned.incr("/n")
        raise KeyError
    assert client.get(doc) == {"items": ["b", "a"], "tags": ["x"], "text": "hi"}
    assert transaction.version and not refused.version


def test_pipelining_with_both_directions_full_does_not_deadlock(shared, doc):
    client = shared.client()
    client.put(doc, {"big": "x" * 20_000})
    probe = [{"op": "test", "path": "/big", "value": "x" * 20_000}, *INCREMENT]
    replies = [(client.pipeline.apply(doc, probe), client.pipeline.get(doc)) for _ in range(1000)]
    assert [read.result()["n"] for _, read in replies] == list(range(1, 1001))


def test_leaving_the_block_waits_for_pipelined_writes(shared, doc):
    with Client(shared.socket) as client:
        for _ in range(1000):
            client.pipeline.apply(doc, INCREMENT)
    assert shared.client().get(doc, "/n") == 1000


def test_a_refused_write_takes_those_queued_behind_it_and_no_later_ones(shared, doc):
    client = shared.client(name="editor")
    first = client.pipeline.apply(doc, INCREMENT)
    refused = client.pipeline.apply(doc, [{"op": "remove", "path": "/missing"}])
    behind = client.pipeline.apply(doc, INCREMENT)
    client.flush()
    assert first.error is None and refused.error
    assert "an earlier one was refused" in str(behind.error)
    client.apply(doc, INCREMENT)
    assert client.get(doc, "/n") == 2


def test_a_watch_tracks_the_value_as_changes_are_taken(shared, doc):
    client = shared.client(offsets="utf-16")
    with client.watch(doc) as watch:
        assert (watch.exists, watch.value) == (False, None)
        client.apply(doc, [{"op": "splice", "path": "/t", "at": 0, "insert": "😀"}])
        assert watch.next().created
        client.apply(doc, [{"op": "splice", "path": "/t", "at": 2, "insert": "!"}])
        assert watch.value == {"t": "😀"}
        watch.next()
        assert watch.value == {"t": "😀!"}
        with pytest.raises(Timeout):
            watch.next(timeout=0.01)
        client.delete(doc)
        assert watch.next().deleted and not watch.exists
    assert list(watch) == []


def test_an_event_loop_needs_only_the_descriptor_and_pump(shared, doc):
    client = shared.client()
    seen = []
    client.watch(doc, on_change=lambda _: seen.append(client.get(doc, "/n")))  # may block in turn
    client.pipeline.apply(doc, INCREMENT).on_done = lambda reply: seen.append(reply.error)
    while len(seen) < 2:
        assert select.select([client], [], [], 60)[0]
        client.pump()
    assert set(seen) == {None, 1}
    assert not select.select([client], [], [], 0)[0], "an idle client must not spin the loop"


def test_no_daemon_is_explained(tmp_path):
    with pytest.raises(DaemonUnreachable, match="crdtd run"):
        Client(tmp_path / "none.sock")


def test_a_socket_path_may_be_long(shared, tmp_path):
    link = tmp_path / ("x" * 150)
    link.symlink_to(shared.socket)
    with Client(link) as client:
        assert client.device == shared.id
