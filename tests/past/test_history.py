import json
import time

import click
import pytest

from crdtd.cli.history import parse_time
from crdtd.errors import Invalid, NotFound
from crdtd.testing import Daemon
from tests.cli.terminal import Terminal


@pytest.fixture(scope="module")
def alone():
    with Daemon("desk") as daemon:
        yield daemon


def test_a_mistake_that_spread(cluster):
    a, b, c = cluster.paired(["a", "b", "c"])
    app, docs = a.client(), [f"notes/{n:04}" for n in range(1000)]
    for reply in [app.pipeline.put(doc, {"title": doc}) for doc in docs]:
        reply.result()
    app.put("settings", {"theme": "light"})
    cluster.settle()
    before = time.time()
    for reply in [app.pipeline.delete(doc) for doc in docs]:
        reply.result()
    cluster.settle()
    c.client().put("settings", {"theme": "dark"})
    c.client().put("notes/new", {"title": "written since"})
    cluster.settle()
    assert b.cli("ls", "--deleted").stdout.split() == docs

    when = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(before)) + f"{before % 1:.6f}"[1:]
    assert b.cli("restore", "notes/", when, "--prefix").stdout == "1,000 documents restored\n"
    cluster.settle()
    listed = a.client().list("notes/", path="/title")["docs"]
    assert [entry["value"] for entry in listed] == [*docs, "written since"]
    assert a.client().get("settings") == {"theme": "dark"}
    rows = a.client().history(docs[0])
    assert [(row["device_name"], row["created"], row["deleted"]) for row in rows] == [
        ("b", True, False),
        ("a", False, True),
        ("a", True, False),
    ]


def test_history_groups_typing_and_a_group_can_be_reverted(alone):
    client = alone.client()
    client.apply("typed", [{"op": "splice", "path": "/t", "at": 0, "insert": "!"}])
    for at, letter in enumerate("hello"):
        client.apply("typed", [{"op": "splice", "path": "/t", "at": at, "insert": letter}])
    client.put("typed", True, path="/done")
    rows = client.history("typed")
    assert [(row["paths"], row["changes"]) for row in rows] == [
        (["/done"], 1),
        (["/t"], 5),
        ([""], 1),
    ]
    assert client.call("history", doc="typed", limit=1, through=rows[1]["version"]) == {
        "history": [rows[1]],
        "more": True,
    }
    line = alone.cli("history", "typed").stdout.splitlines()[2]
    assert line.endswith("desk    /t (5 edits)")
    alone.cli("revert", "typed", line.split()[0])
    assert client.get("typed") == {"t": "!", "done": True}


def test_a_restore_brings_back_types_even_those_that_only_grow(alone):
    client = alone.client()
    version = client.apply(
        "kinds",
        [
            {"op": "add", "path": "/seen", "type": "g-set", "value": [1]},
            {"op": "add", "path": "/list", "value": []},
            {"op": "add", "path": "/list/0", "type": "text", "value": "a"},
            {"op": "add", "path": "/n", "type": "counter", "value": 3},
        ],
    )
    lookalike = {"type": "text", "value": "a"}
    client.put("kinds", {"seen": [1, 2], "list": [lookalike], "n": "three"})
    alone.cli("restore", "kinds", version)
    now, then = (client.read("kinds", at=at, types=True) for at in (None, version))
    assert (now["value"], now["types"]) == (then["value"], then["types"])


def test_a_deleted_document_is_restored_as_it_last_was(alone):
    client = alone.client()
    client.put("gone/one", {"n": 1})
    version = client.put("gone/one", {"n": 2})
    with pytest.raises(Invalid, match="is not deleted"):
        client.call("restore", doc="gone/one")
    client.delete("gone/one")
    listed = client.call("list", prefix="gone/", deleted=True, path="/n")["docs"]
    assert listed == [{"doc": "gone/one", "value": 2, "version": version}]
    with pytest.raises(NotFound, match="did not exist then"):
        client.call("restore", doc="gone/one", time=0)
    alone.cli("restore", "gone/one")
    assert client.get("gone/one") == {"n": 2}


def test_a_prefix_can_be_previewed_and_limited_to_deleted_documents(alone):
    client = alone.client()
    version = [client.put(f"some/{name}", 1) for name in ("deleted", "edited", "same")][-1]
    client.delete("some/deleted")
    client.put("some/edited", 2)
    preview = alone.cli("restore", "some/", version, "--prefix", "--dry-run", "--json").stdout
    assert json.loads(preview)["docs"] == ["some/deleted", "some/edited"]
    client.call("restore", prefix="some/", version=version, deleted=True)
    assert [entry["value"] for entry in client.list("some/", path="")["docs"]] == [1, 2, 1]


def test_diff_tells_a_string_from_the_value_that_it_spells(alone):
    alone.call("put", doc="spelt", value="1")
    alone.call("put", doc="spelt", value=1)
    assert alone.cli("diff", "spelt").stdout.endswith('-"1"\n+1\n')


def test_diff_shows_lines_in_colour_and_obeys_none_of_them(alone):
    client = alone.client()
    client.put("lines", "one\ntwo\n")
    client.put("lines", "one\n\x1b[2J\n")
    with Terminal(alone, "diff", "lines") as terminal:
        shown = terminal.finish()
    assert "\x1b[31m-two" in shown
    assert "\x1b[32m+\\u001b[2J" in shown


@pytest.mark.parametrize(
    ("text", "seconds"), [("10 minutes ago", 600), ("an hour ago", 3600), ("1h30m", 5400)]
)
def test_times_in_words(text, seconds):
    assert time.time() - parse_time(text) == pytest.approx(seconds, abs=60)


@pytest.mark.parametrize("text", ["", "ago", "3 months ago", "12"])
def test_what_is_no_time(text):
    with pytest.raises(click.UsageError):
        parse_time(text)
