import random

import pytest

from crdtd.client.patch import apply_patch
from crdtd.document import conflicts, garbage, patches, reading
from crdtd.document.document import Before, Document
from crdtd.lattice.facts import apply_edit, covers
from crdtd.lattice.slots import COLLECTED, GRAVES, MARKS
from tests.past.devices import Device, empty_document, shown, typed

ROOT_SLOTS = {("e\0", ""), ("g\0", "")}


class Collecting(Device):
    """Beside its document it keeps one that only ever loses marks."""

    def __init__(self, replica):
        super().__init__(replica)
        self.uncollected = empty_document()
        self.states = []

    def record(self, delta):
        super().record(delta)
        for name, key, edit in delta.edits():
            # Later graves do not list collected marks, which would then look like unseen edits.
            if delta.header.changes or name == MARKS:
                cell = apply_edit(name, self.uncollected.cells.get(name, key), edit)
                self.uncollected.write(name, key, cell)

    def collect(self, writers):
        self.pull(*writers)
        stable = {r: min(w.context.vector.get(r, 0) for w in writers) for r in self.context.vector}
        earlier = [cells for vector, cells in self.states if covers(stable, vector)]
        self.states.append((dict(self.context.vector), self.document.cells.copy()))
        found = garbage.find(self.document.cells.copy(), stable, earlier[-1] if earlier else None)
        was = shown(self.document)
        self.document.before = before = Before()
        self.write(lambda editor: found.remove_in(editor.transaction), changes=0)
        self.document.settle()
        self.document.before = None
        assert not patches.steps(self.document, before)
        assert shown(self.document) == shown(Document(self.document.cells.copy())) == was


def settle(devices):
    for _ in range(3):
        for device in devices:
            device.pull(*devices)
        devices[0].collect(devices)
    for device in devices:
        device.pull(*devices)


def run_history(seed):
    rng = random.Random(seed)
    devices = [Collecting(replica) for replica in (1, 2, 3)]
    for device in devices:
        device.apply({"op": "ensure", "path": "/a", "value": [{"a": [1]}, 2, 3]})
    for _ in range(150):
        device, roll = rng.choice(devices), rng.random()
        if roll < 0.6:
            device.edit_at_random(rng)
        elif roll < 0.85:
            device.pull(rng.choice(devices))
        else:
            device.collect(devices)
        assert shown(device.document) == shown(device.uncollected), seed
    settle(devices)
    assert len({shown(d.document) for d in devices} | {shown(devices[0].uncollected)}) == 1, seed
    if typed(devices[0].document) is not None:
        devices[0].apply({"op": "remove", "path": ""})
        settle(devices)
        assert devices[1].slots() <= {*ROOT_SLOTS, (GRAVES, COLLECTED)}, seed


def test_collection_changes_nothing_visible_and_leaves_nothing_of_a_deleted_document():
    for seed in range(15):
        run_history(seed)


@pytest.mark.soak
def test_many_more_histories():
    for seed in range(15, 1000):
        run_history(seed)


@pytest.fixture
def devices():
    return [Collecting(1), Collecting(2)]


def stored(device):
    return repr(device.document.cells.overlay)


def test_a_removal_that_a_writer_has_not_seen_is_kept_and_can_be_revived(devices):
    a, b = devices
    a.apply({"op": "add", "path": "/task", "value": {"title": "milk"}})
    b.pull(a)
    a.apply({"op": "remove", "path": "/task"})
    a.collect(devices)
    b.apply({"op": "add", "path": "/task/done", "value": True})
    settle(devices)
    assert typed(a.document) == {"task": {"title": "milk", "done": True}}


def test_an_item_outlives_the_list_that_it_left_and_loses_its_old_value(devices):
    a, b = devices
    a.apply({"op": "add", "path": "", "value": {"from": ["old", "left behind"], "to": []}})
    a.apply({"op": "move", "from": "/from/0", "path": "/to/0"})
    a.apply({"op": "remove", "path": "/from"})
    settle(devices)
    assert typed(b.document) == {"to": ["old"]}
    assert "left behind" not in stored(b)
    b.apply({"op": "replace", "path": "/to/0", "value": "new"})
    settle(devices)
    assert typed(a.document) == {"to": ["new"]}
    assert "old" not in stored(a)


def test_a_cycle_cannot_send_an_object_back_into_a_collected_container(devices):
    a, b = devices
    a.apply({"op": "add", "path": "", "value": {"old": {"x": {"v": 1}}, "p": {}, "q": {}}})
    a.apply({"op": "move", "from": "/old/x", "path": "/p/x"}, {"op": "remove", "path": "/old"})
    settle(devices)
    b.apply({"op": "move", "from": "/q", "path": "/p/x/q"})
    a.apply({"op": "move", "from": "/p", "path": "/q/p"})
    a.apply({"op": "move", "from": "/q/p/x", "path": "/q/p/y"})
    settle(devices)
    assert "'v': 1" in shown(a.document)


def test_writes_that_a_remove_wins_map_hid_are_dropped(devices):
    a, b = devices
    a.apply({"op": "add", "path": "/m", "type": "rw-map", "value": {"k": 1}})
    b.pull(a)
    a.apply({"op": "remove", "path": "/m/k"})
    b.apply({"op": "add", "path": "/m/k", "value": {"too": "late"}})
    settle(devices)
    assert "late" not in stored(a)


def test_a_text_that_is_never_left_alone_still_loses_its_dead_anchors(devices):
    a, b = devices
    for _ in range(20):
        a.apply({"op": "splice", "path": "/t", "at": 0, "insert": "x" * 1000})
        a.apply({"op": "splice", "path": "/t", "at": 0, "delete": 1000})
        a.collect(devices)
        b.pull(a)
    assert len(a.slots()) < 20


def test_an_object_whose_only_move_lost_to_a_cycle_survives_the_next_move(devices):
    a, b = devices
    a.apply({"op": "add", "path": "", "value": {"x": {}, "y": {"v": 1}, "z": {}}})
    b.pull(a)
    a.apply({"op": "move", "from": "/x", "path": "/y/x"})
    b.apply({"op": "move", "from": "/y", "path": "/x/y"})
    a.pull(b)
    a.apply({"op": "move", "from": "/y/x", "path": "/z/x"})
    settle(devices)
    assert typed(b.document) == {"y": {"v": 1}, "z": {"x": {}}}


def test_an_edit_that_collection_did_not_wait_for_is_never_dropped(devices):
    a, b = devices
    outsider = Device(3)
    a.apply({"op": "add", "path": "", "value": {"task": {"old": 1}, "l": ["stays", "goes"]}})
    outsider.pull(a)
    a.apply({"op": "remove", "path": "/task"}, {"op": "remove", "path": "/l/1"})
    a.apply({"op": "add", "path": "/l/1", "value": "x"}, {"op": "remove", "path": "/l/1"})
    settle(devices)
    outsider.apply({"op": "add", "path": "/task/new", "value": {"deep": 2}})
    outsider.apply({"op": "replace", "path": "/l/1", "value": "edited"})
    a.pull(outsider)
    outsider.pull(a)
    for document in (a.document, outsider.document, Document(a.document.cells.copy())):
        [(path, (main, stray))] = conflicts.find(document)
        assert (path, sorted(reading.read(document, main[2])["l"])) == ((), ["edited", "stays"])
        assert reading.read(document, stray[2]) == {"new": {"deep": 2}}
        assert conflicts.author(document, stray) == 3
    a.apply({"op": "resolve", "path": "", "keep": conflicts.value_id(main)})
    b.pull(a)
    settle(devices)
    assert not conflicts.find(a.document)
    assert not any(key in ("new", "deep") for _, key in b.slots())


@pytest.mark.parametrize("piece", ["x", ["x"], [{"deep": 1}]])
def test_a_watcher_that_missed_a_removal_and_its_collection_catches_up(devices, piece):
    a, _ = devices
    for at in (0, 1, 1):
        a.apply({"op": "splice", "path": "/s", "at": at, "insert": piece})
    if piece == ["x"]:
        a.apply({"op": "replace", "path": "/s/0", "value": "first"})
        a.apply({"op": "replace", "path": "/s/1", "value": "rewritten"})
    old, seen = a.document.cells.copy(), reading.get(a.document, ())
    a.apply({"op": "splice", "path": "/s", "at": 1, "delete": 1})
    if piece == [{"deep": 1}]:
        a.apply({"op": "remove", "path": "/s/0/deep"})
    settle(devices)
    watched = Document(old)
    before = patches.record(watched)
    for name, cells in a.document.cells.overlay.items():
        for key, cell in cells.items():
            if cell != watched.cells.get(name, key):
                watched.write(name, key, cell)
    ops = patches.render(watched, patches.steps(watched, before), (), 0)
    assert apply_patch(seen, ops) == reading.get(a.document, ())


@pytest.mark.parametrize("kind", ["rw-set", "2p-set"])
def test_an_addition_that_lost_to_a_removal_goes_and_the_removal_stays(kind, devices):
    a, b = devices
    a.apply({"op": "add", "path": "/s", "type": kind, "value": ["secret", "kept"]})
    b.pull(a)
    a.apply({"op": "exclude", "path": "/s", "value": "secret"})
    b.apply({"op": "include", "path": "/s", "value": "secret"})
    a.pull(b)
    assert "secret" in repr(a.document.cells.overlay)
    settle(devices)
    for device in devices:
        assert reading.get(device.document, ["s"]) == ["kept"]
        assert "secret" not in repr(device.document.cells.overlay)
        assert sum(name[0] == "k" for name, _ in device.slots()) == 2
