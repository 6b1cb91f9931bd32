"""One daemon's socket: JSON Patch, errors, pipelining and listing."""

import json
import socket

import pytest

from tests.histories import exact


def test_the_rfc_6902_examples(line, public_data):
    cases = json.loads((public_data / "json-patch/spec_tests.json").read_text())
    enabled = [case for case in cases if not case.get("disabled")]
    for number, case in enumerate(enabled):
        doc = f"rfc{number}"
        line.call("put", doc=doc, value=case["doc"])
        line.send(("apply", {"doc": doc, "ops": case["patch"]}))
        assert ("error" in line.reply()) == ("error" in case), case
        assert line.call("get", doc=doc)["value"] == case.get("expected", case["doc"])
    assert len(enabled) == 16


def test_numbers_and_keys_come_back_exactly_after_a_restart(daemon):
    value = {"": [2**53 + 1, -(10**40), 1.1e24, -0.0, 1, 1.0, True, None], "a/~\0😀": {"0": ""}}
    daemon.call("put", doc="n", value=value)
    daemon.call("status")  # folds the log into pages
    daemon.restart()
    assert exact(daemon.call("get", doc="n")["value"]) == exact(value)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("op", "kind"),
    [
        ({"op": "add", "path": "no-slash", "value": 1}, "invalid"),
        ({"op": "add", "path": "/~2", "value": 1}, "invalid"),
        ({"op": "add", "path": "/l/01", "value": 1}, "invalid"),
        ({"op": "add", "path": "/x"}, "invalid"),
        ({"op": "frobnicate", "path": ""}, "invalid"),
        ({"op": "add", "path": "/x", "value": 1, "type": "tree"}, "invalid"),
        ({"op": "move", "from": "/l", "path": "/l/0"}, "invalid"),
        ({"op": "splice", "path": "/l", "at": 2}, "invalid"),
        ({"op": "incr", "path": "/c", "by": 1.5}, "invalid"),
        ({"op": "add", "path": "/l/2", "value": 1}, "not_found"),
        ({"op": "add", "path": "/no/x", "value": 1}, "not_found"),
        ({"op": "replace", "path": "/no", "value": 1}, "not_found"),
        ({"op": "remove", "path": "/l/-"}, "not_found"),
        ({"op": "resolve", "path": "/n", "keep": "?"}, "not_found"),
        ({"op": "incr", "path": "/n"}, "wrong_type"),
        ({"op": "splice", "path": "/s", "at": 0, "insert": "x"}, "wrong_type"),
        ({"op": "splice", "path": "/l", "at": 0, "insert": "x"}, "wrong_type"),
        ({"op": "include", "path": "/l", "value": 1}, "wrong_type"),
        ({"op": "ensure", "path": "/s", "type": "text"}, "wrong_type"),
        ({"op": "add", "path": "/n/x", "value": 1}, "wrong_type"),
        ({"op": "add", "path": "/x", "value": {}, "type": "lww"}, "wrong_type"),
        ({"op": "add", "path": "/x", "value": "*", "type": "bytes"}, "wrong_type"),
        ({"op": "add", "path": "/x", "value": -1, "type": "g-counter"}, "wrong_type"),
        ({"op": "test", "path": "/n", "value": True}, "test_failed"),
        ({"op": "add", "path": "/x", "value": nested(128)}, "too_large"),
        ({"op": "incr", "path": "/x" * 200}, "too_large"),
    ],
)
def test_a_refused_transaction_changes_nothing(line, doc, op, kind):
    value = {"l": [1], "n": 1, "s": "plain"}
    line.call("put", doc=doc, value=value)
    first = {"op": "splice", "path": "/text", "at": 0, "insert": "undone"}
    assert line.refusal("apply", doc=doc, ops=[first, op]) == kind
    assert line.call("get", doc=doc)["value"] == value


@pytest.mark.parametrize(
    "raw",
    [
        b"{",
        b"[]",
        b"\xff\xfe",
        b'{"id": "\xff", "method": "status"}',
        b'{"id": 1, "method": 5}',
        b'{"id": 1, "method": "nope"}',
        b'{"id": 1, "method": "get", "params": ["x"]}',
        b'{"id": 1, "method": "get", "params": {"doc": "x", "pth": ""}}',
        b'{"id": 1, "method": "get", "params": {"doc": ""}}',
        b'{"id": 1, "method": "put", "params": {"doc": "x", "value": NaN}}',
        b'{"id": 1, "method": "put", "params": {"doc": "x", "value": 1e999}}',
        b'{"id": 1, "method": "put", "params": {"doc": "x", "value": "\\ud800"}}',
        b'{"id": 1, "method": "put", "params": {"doc": "x", "value": ' + b"[" * 10**6,
    ],
    ids=range(13),
)
def test_a_malformed_line_leaves_the_connection_usable(line, raw):
    line.socket.sendall(raw + b"\n")
    assert line.reply()["error"]["data"]["kind"] in ("invalid", "too_large")
    assert line.refusal("get", doc="x") == "not_found"


def test_pipelined_writes_fail_alone_and_each_has_its_own_version(line, doc):
    def typing(at, text):
        return "apply", {
            "doc": doc,
            "ops": [{"op": "splice", "path": "/t", "at": at, "insert": text}],
        }

    line.send(
        typing(0, "a"),
        typing(1, "b"),
        typing(2, "c"),
        typing(9, "?"),
        typing(3, "d"),
        ("get", {"doc": doc}),
    )
    *replies, final = (line.reply() for _ in range(6))
    assert replies.pop(3)["error"]["data"]["kind"] == "invalid"
    assert final["result"]["value"] == {"t": "abcd"}
    past = [
        line.call("get", doc=doc, path="/t", at=r["result"]["version"])["value"] for r in replies
    ]
    assert past == ["a", "ab", "abc", "abcd"]


def test_a_client_that_closes_its_sending_half_is_answered(line, doc):
    line.socket.sendall(
        json.dumps({"id": 7, "method": "put", "params": {"doc": doc, "value": 1}}).encode()
    )
    line.socket.shutdown(socket.SHUT_WR)
    assert "version" in line.reply()["result"]


def test_list_pages_through_a_prefix_with_values(line):
    for name in ["n/1", "n/2", "n/3", "n/4", "other"]:
        line.call("put", doc=name, value={"title": name} if name != "n/4" else {})
    line.call("status")
    line.call("delete", doc="n/2")
    first = line.call("list", prefix="n/", path="/title", limit=2)
    assert first["docs"] == [{"doc": "n/1", "value": "n/1"}, {"doc": "n/3", "value": "n/3"}]
    assert first["more"]
    rest = line.call("list", prefix="n/", path="/title", after="n/3")
    assert (rest["docs"], rest["more"]) == ([{"doc": "n/4"}], False)


def test_put_copy_and_move_keep_types(line, doc):
    typed = {"text": "hi", "counter": 2, "set": [1], "lww": 1, "bytes": "AAE=", "rw-map": {}}
    ops = [{"op": "ensure", "path": f"/a/{t}", "type": t, "value": v} for t, v in typed.items()]
    line.call("apply", doc=doc, ops=ops)
    new = {
        "text": "ho",
        "counter": 7,
        "set": [2, 10],
        "lww": "x",
        "bytes": "AA==",
        "rw-map": {"k": 1},
    }
    line.call("put", doc=doc, path="/a", value=new)
    ops = [{"op": "copy", "from": "/a", "path": "/b"}, {"op": "move", "from": "/a", "path": "/c"}]
    line.call("apply", doc=doc, ops=ops)
    got = line.call("get", doc=doc, types=True)
    assert got["value"] == {"b": new, "c": new}
    assert got["types"] == {f"/{key}/{name}": name for key in "bc" for name in typed}


def test_a_large_write_keeps_its_place_among_small_ones(shared, line, doc):
    big = {f"key{n}": [n] for n in range(3000)}
    remove = {"doc": doc, "ops": [{"op": "remove", "path": "/key1"}]}
    line.send(("put", {"doc": doc, "value": big}), ("apply", remove))
    version = line.reply()["result"]["version"]
    assert "result" in line.reply()
    assert line.call("get", doc=doc, at=version)["value"] == big
    shared.settle()
    del big["key1"]
    assert shared.daemons[2].call("get", doc=doc)["value"] == big


def test_discovery_describes_every_method(line):
    described = line.call("rpc.discover")
    methods = {method["name"]: method for method in described["methods"]}
    assert {"get", "apply", "watch", "status", "invite"} <= methods.keys()
    assert {p["name"] for p in methods["apply"]["params"] if p["required"]} == {"doc", "ops"}
    assert "Splice" in described["components"]["schemas"]


def test_a_huge_request_has_the_same_results_and_errors(line, doc):
    big = {f"key{n:06}": n for n in range(160_000)}
    base = line.call("put", doc=doc, value=big)["version"]
    line.call("put", doc=doc, path="/unseen", value=1, base=base)
    assert line.refusal("put", doc=doc, value=big, pth="") == "invalid"
    assert line.refusal("put", doc=doc, path="/key000001/x", value=big) == "wrong_type"
    assert line.call("get", doc=doc)["value"] == big | {"unseen": 1}


def test_pipelined_writes_of_every_kind_to_many_documents_act_in_order(line, doc):
    line.call("hello", client=doc)
    names = [f"{doc}/{index}" for index in range(30)]
    requests = [("put", {"doc": name, "value": {"name": name}}) for name in names]
    requests += [("apply", {"doc": name, "ops": [{"op": "incr", "path": "/n"}]}) for name in names]
    requests += [("delete", {"doc": name}) for name in names[2:]]
    for seq, (_, params) in enumerate(requests, 1):
        params["seq"] = seq
    repeat, refused, read = requests[30], ("delete", {"doc": doc}), ("get", {"doc": names[1]})
    line.send(*requests[:31], repeat, refused, read, *requests[31:])
    replies = [line.reply() for _ in range(len(requests) + 3)]
    assert [index for index, reply in enumerate(replies) if "error" in reply] == [32]
    assert replies[33]["result"]["value"] == {"name": names[1]}
    second = replies[1]["result"]["version"]
    assert line.call("get", doc=names[1], at=second)["value"] == {"name": names[1]}
    assert line.refusal("get", doc=names[2], at=second) == "not_found"
    listed = line.call("list", prefix=f"{doc}/", path="/n")["docs"]
    assert listed == [{"doc": name, "value": 1} for name in names[:2]]
