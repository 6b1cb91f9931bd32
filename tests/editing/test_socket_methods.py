"""`anchor`, `locate`, `presence` and `list` with `path`, as any client sees them."""

import pytest

from crdtd.client import Invalid, NotFound, TooLarge, WrongType
from crdtd.testing import eventually


def splice(client, doc, at, delete=0, insert=""):
    op = {"op": "splice", "path": "/body", "at": at, "delete": delete, "insert": insert}
    client.apply(doc, [op])


def shown(client, watch, expected):
    client.run_until(lambda: [(p.device, p.value) for p in watch.others.values()] == expected)


def test_a_cursor_means_the_same_on_every_device_and_in_every_unit(devices, two, doc):
    here = devices[0].client()
    splice(here, doc, 0, insert="one two")
    start, middle, end = (here.anchor(doc, "/body", at) for at in (0, 4, 7))
    two.settle()
    splice(devices[1].client(), doc, 0, insert="😀 ")
    for offsets, width in ("codepoints", 1), ("utf-16", 2), ("utf-8", 4):
        there = devices[1].client(offsets=offsets)
        found = [there.locate(doc, anchor)["at"] for anchor in (start, middle, end)]
        assert found == [0, width + 5, width + 8]
        assert there.anchor(doc, "/body", width + 5) == middle


def test_a_cursor_outlives_its_character_and_a_move_of_its_text(devices, doc):
    client = devices[0].client()
    splice(client, doc, 0, insert="one two three")
    anchor = client.anchor(doc, "/body", 6)
    splice(client, doc, 4, delete=4)
    client.apply(doc, [{"op": "move", "from": "/body", "path": "/draft"}])
    location = client.locate(doc, anchor)
    assert (location["path"], location["at"]) == ("/draft", 4)


def test_an_anchor_is_read_against_its_base(devices, doc):
    ours, theirs = devices[0].client(), devices[0].client()
    splice(ours, doc, 0, insert="abc")
    base = ours.read(doc)["version"]
    splice(theirs, doc, 0, insert="123")
    assert ours.locate(doc, ours.anchor(doc, "/body", 2, base=base))["at"] == 5


def test_a_list_items_anchor_follows_it_until_it_is_removed(devices, two, doc):
    here, there = (daemon.client() for daemon in devices)
    here.put(doc, {"tasks": ["a", {"do": "b"}, "c"]})
    anchors = [here.anchor(doc, "/tasks", 0), here.anchor(doc, "/tasks/1")]
    two.settle()
    there.apply(doc, [{"op": "move", "from": "/tasks/0", "path": "/tasks/2"}])
    assert [there.locate(doc, anchor)["at"] for anchor in anchors] == [2, 0]
    there.apply(doc, [{"op": "remove", "path": "/tasks/0"}])
    with pytest.raises(NotFound):
        there.locate(doc, anchors[1])


def test_bad_anchors_are_refused(devices, doc):
    client = devices[0].client()
    client.put(doc, {"plain": "string"})
    splice(client, doc, 0, insert="abc")
    with pytest.raises(WrongType):
        client.anchor(doc, "/plain", 1)
    with pytest.raises(NotFound):
        client.anchor(doc, "/nothing", 0)
    with pytest.raises((Invalid, NotFound)):
        client.anchor(doc, "/body", 4)
    with pytest.raises(Invalid):
        client.locate(doc, "not an anchor")


def test_presence_reaches_every_device_and_ends_with_its_connection(devices, doc):
    sender, near, far = devices[0].client(), devices[0].client(), devices[1].client()
    own, early = sender.watch(doc), near.watch(doc)
    for value in "here", {"at": 3}:
        sender.presence(doc, value)
        shown(near, early, [(devices[0].id, value)])
    late = far.watch(doc)
    shown(far, late, [(devices[0].id, {"at": 3})])
    assert sender.list(doc)["docs"] == [] and not own.others
    sender.close()
    shown(near, early, [])
    shown(far, late, [])


def test_presence_ends_with_null_and_while_its_device_is_away(devices, two, doc):
    sender, far = devices[0].client(), devices[1].client()
    watch = far.watch_prefix(doc)
    sender.presence(f"{doc}/note", "here")
    shown(far, watch, [(devices[0].id, "here")])
    two.partition(devices[:1])
    shown(far, watch, [])
    two.heal()
    shown(far, watch, [(devices[0].id, "here")])
    sender.presence(f"{doc}/note", None)
    shown(far, watch, [])
    with pytest.raises(TooLarge):
        sender.presence(doc, "x" * 70_000)


def test_one_request_lists_the_titles_of_many_notes(devices, doc):
    client = devices[0].client()
    notes = [{"doc": f"{doc}/{number:03}", "value": f"Note {number}"} for number in range(300)]
    for note in notes:
        client.pipeline.put(note["doc"], {"title": note["value"], "body": "unwanted"})
    client.put(f"{doc}/untitled", {"body": ""})
    client.put(f"{doc}-beside", {"title": "outside the prefix"})
    expected = [*notes, {"doc": f"{doc}/untitled"}]
    assert client.list(f"{doc}/", path="/title")["docs"] == expected
    page = client.list(f"{doc}/", path="/title", after=notes[9]["doc"], limit=5)
    assert (page["docs"], page["more"]) == (notes[10:15], True)
    far = devices[1].client()
    eventually(lambda: far.list(f"{doc}/", path="/title")["docs"] == expected)
