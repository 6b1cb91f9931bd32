"""`base`, named clients and `seq`."""

import pytest

from crdtd.testing.daemon import eventually


def splice(at, delete=0, insert=""):
    return [{"op": "splice", "path": "/t", "at": at, "delete": delete, "insert": insert}]


def test_offsets_are_read_against_the_base_and_own_later_writes(shared, line, doc):
    line.call("apply", doc=doc, ops=splice(0, 0, "hello world"))
    base = line.call("get", doc=doc)["version"]
    shared.settle()
    shared.daemons[1].call("apply", doc=doc, ops=splice(0, 0, "XX"))
    shared.settle()
    line.call("apply", doc=doc, ops=splice(6, 5), base=base)
    assert line.call("get", doc=doc)["value"] == {"t": "XXhello "}
    line.call("apply", doc=doc, ops=splice(6, 0, "you"), base=base)
    line.call("apply", doc=doc, ops=splice(8, 1), base=base)
    assert line.call("get", doc=doc)["value"] == {"t": "XXhello yo"}


def test_overwriting_an_unseen_value_is_a_conflict_and_unseen_increments_count(shared, line, doc):
    line.call(
        "apply",
        doc=doc,
        ops=[{"op": "add", "path": "/k", "value": 0}, {"op": "incr", "path": "/n"}],
    )
    base = line.call("get", doc=doc)["version"]
    shared.daemons[0].call("put", doc=doc, value={"k": "theirs", "n": 11})
    line.call("put", doc=doc, value={"k": "ours", "n": 2}, base=base)
    assert line.call("get", doc=doc)["value"] == {"k": "ours", "n": 12}
    [conflict] = line.call("conflicts", doc=doc)["conflicts"]
    assert [value["value"] for value in conflict["values"]] == ["ours", "theirs"]


def test_a_named_client_goes_on_across_a_restart_and_a_repair(cluster, connect):
    a, b = cluster.paired(2)
    first = connect(a)
    assert first.call("hello", client="editor")["seq"] == 0
    first.call("apply", doc="d", ops=splice(0, 0, "ac"), seq=1)
    base = first.call("get", doc="d")["version"]
    first.call("apply", doc="d", ops=splice(1, 0, "b"), base=base, seq=2)
    cluster.settle()
    # Too large for the log, so it reaches the other device as pages.
    b.call("put", doc="d", value={"t": "__abc", "big": dict.fromkeys(map(str, range(9000)), 0)})
    cluster.settle()
    a.kill()
    a.start()
    second = connect(a)
    assert second.call("hello", client="editor")["seq"] == 2
    second.call("apply", doc="d", ops=splice(1, 0, "b"), base=base, seq=2)
    assert second.refusal("apply", doc="d", ops=splice(0, 0, "?"), base=base, seq=4) == "invalid"
    second.call("apply", doc="d", ops=splice(3, 0, "d"), base=base, seq=3)
    assert second.call("get", doc="d", path="/t")["value"] == "__abcd"


def test_an_old_or_foreign_base_is_refused(cluster, connect):
    line, other = connect(cluster.start(base_window="0.2s")), cluster.start()
    base = line.call("put", doc="d", value={"k": 1})["version"]
    line.call("put", doc="d", value={"k": 2})
    foreign = other.call("put", doc="d", value=1)["version"]
    assert line.refusal("put", doc="d", value=3, base=foreign) == "stale_base"
    assert line.refusal("put", doc="d", value=3, base="nonsense") == "invalid"

    def refused():
        line.send(("apply", {"doc": "d", "ops": [], "base": base}))
        return line.reply().get("error")

    assert eventually(refused, "the base to expire")["data"]["kind"] == "stale_base"


@pytest.mark.parametrize(("unit", "width"), [("codepoints", 1), ("utf-16", 2), ("utf-8", 4)])
def test_offsets_in_each_unit(line, doc, unit, width):
    line.call("hello", offsets=unit)
    line.call("apply", doc=doc, ops=splice(0, 0, "😀😀"))
    line.call("watch", doc=doc)
    line.call("apply", doc=doc, ops=splice(width, width, "x"))
    assert line.notification()["ops"] == splice(width, width, "x")
    assert line.call("get", doc=doc)["value"] == {"t": "😀x"}
    if width > 1:
        assert line.refusal("apply", doc=doc, ops=splice(1, 0, "x")) == "invalid"


def test_repeated_saves_against_one_base_keep_other_clients_increments(shared, line, doc):
    base = line.call("put", doc=doc, value=1, type="counter")["version"]
    for saves in range(1, 4):
        shared.daemons[0].call("apply", doc=doc, ops=[{"op": "incr", "path": "", "by": 100}])
        line.call("put", doc=doc, value=1 + saves, base=base)
        assert line.call("get", doc=doc)["value"] == 1 + 101 * saves


def test_a_client_may_go_back_to_an_older_base(shared, line, doc):
    older = line.call("apply", doc=doc, ops=splice(0, 0, "ad"))["version"]
    newer = shared.daemons[0].call("apply", doc=doc, ops=splice(1, 0, "b"))["version"]
    line.call("apply", doc=doc, ops=splice(2, 0, "c"), base=newer)
    line.call("apply", doc=doc, ops=splice(0, 1, "A"), base=older)
    assert line.call("get", doc=doc)["value"] == {"t": "Abcd"}
