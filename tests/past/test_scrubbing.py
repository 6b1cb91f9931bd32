import random

import msgspec
import pytest

from crdtd.document.document import Document
from crdtd.document.operations import Operation
from crdtd.document.requests import Delete
from crdtd.errors import CrdtdError, StaleBase
from crdtd.lattice.delta import Delta
from crdtd.replica import past
from crdtd.replica.collection import Collection
from crdtd.replica.retention import Retention
from crdtd.replica.views import OLDEST_BASE
from crdtd.replica.writing import BulkWrite, Burst
from crdtd.safety.rebuilding import replay
from crdtd.store.tree import Tree
from crdtd.testing import eventually
from tests import histories
from tests.past.devices import shown, typed
from tests.past.test_collection import decoded_store
from tests.past.test_retention import DAY, HOUR, Store


class Forgetful(Store):
    """A store without history, which notes what each of its versions showed at the time."""

    def __init__(self, window, seed=0):
        super().__init__(Retention(0, window))
        self.rng.seed(seed)
        self.collection, self.versions = Collection(self.replica, window), {}

    def note(self):
        self.replica.commit()
        self.versions[self.replica.number] = shown(self.replica.document("doc"))

    def run(self, action):
        burst = Burst(self.replica, "doc")
        try:
            burst.run(action)
        finally:
            burst.finish()
        self.note()

    def apply(self, *ops):
        self.run(lambda editor: [op.run(editor) for op in msgspec.convert(ops, list[Operation])])

    def collect(self):
        """As the only writer."""
        collection = self.collection
        self.tidy()
        collection.note_changes()
        if batches := collection.due(stable := collection.oldest_base()):
            for doc, found in list(collection.search(self.replica.state(), batches, stable)):
                (collection.remove if len(found) <= 5000 else self.remove_in_bulk)(doc, found)
            self.note()
            collection.done(batches)
            self.tidy()

    def remove_in_bulk(self, doc, found):
        write = BulkWrite(self.replica, doc)
        write.run(lambda editor: found.remove_in(editor.transaction), changes=0)
        write.finish()

    def holds(self, word):
        replica = self.replica
        trees = [Tree(replica.pages, snapshot.root) for snapshot in replica.log.snapshots()]
        assert replica.pages.hashes() == replica.pages.reachable(tree.root for tree in trees)
        logged = any(word.encode() in e.delta for e in replica.log.entries(0, replica.number))
        return logged or any(word in repr(list(tree.items(""))) for tree in trees)

    def check_versions(self):
        base = self.replica.log.progress(OLDEST_BASE)
        for number, then in self.versions.items():
            if number >= base:
                assert shown(Document(past.cells_at(self.replica, "doc", number))) == then


@pytest.mark.parametrize("size", [1, 1500, 6000])
def test_a_removed_container_lasts_one_window_and_later_versions_stay(size):
    store = Forgetful(DAY)
    store.write({"n": 0, "gone": {f"SECRET-key-{n}": "SECRET" for n in range(size)}})
    store.apply({"op": "include", "path": "/gone/set", "value": "SECRET-element"})
    store.collect()
    store.time += 2 * DAY
    store.apply({"op": "remove", "path": "/gone"})
    for hour in range(26):
        store.apply({"op": "replace", "path": "/n", "value": hour})
        store.collect()
        assert hour != 23 or store.holds("SECRET")
        store.time += HOUR
    assert not store.holds("SECRET")
    assert [store.read(number) for number in store.versions if number > 5][:3] == [2, 3, 4]


def test_a_reader_keeps_what_its_own_versions_still_show():
    writer, reader = Forgetful(HOUR, seed=1), Forgetful(DAY)

    def step(hours):
        for store in writer, reader:
            store.time += hours * HOUR
        for _ in range(2):
            known = reader.replica.context.vector
            for entry in writer.replica.log.entries(0, writer.replica.number):
                if entry.last > known.get(entry.replica, 0):
                    reader.replica.apply([Delta.load(entry.delta)])
                    reader.note()
            reader.tidy()

    writer.write({"gone": {"key": "SECRET"}})
    step(0)
    writer.collect()
    step(48)
    writer.run(Delete(doc="doc").run)
    step(0)
    writer.collect()
    step(2)
    writer.scrubber.run = lambda: False  # it sends the collection before it abridges it
    writer.collect()
    step(20)
    assert reader.replica.number == 3 and reader.holds("SECRET")
    reader.check_versions()
    step(3)
    assert not reader.holds("SECRET")


def test_an_abridged_delta_never_enters_another_store():
    store, other = Forgetful(HOUR), Store(Retention(0, HOUR))
    store.write({"gone": {"key": 1}})
    store.apply({"op": "remove", "path": "/gone"})
    replay(other.replica, store.replica.log.entries(0, 2))
    for _ in range(2):
        store.collect()
        store.time += HOUR
    replay(other.replica, store.replica.log.entries(2, 3))
    assert (store.replica.number, other.replica.number) == (3, 2)
    assert store.replica.log.floor() == store.replica.context.vector


def scrub_at_random(seed):
    store, rng = Forgetful(6 * HOUR, seed), random.Random(seed)
    for _ in range(40):
        for _ in range(rng.randrange(6)):
            try:
                store.apply(histories.random_operation(rng, typed(store.replica.document("doc"))))
            except CrdtdError:
                continue
        store.collect()
        store.check_versions()
        store.time += HOUR


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 100), marks=pytest.mark.soak)])
def test_no_version_changes(seeds):
    for seed in seeds:
        scrub_at_random(seed)


def test_an_absent_writer_holds_a_deletion_back_only_until_it_returns(cluster):
    a, b = cluster.start("a", base_window="1s"), cluster.start("b", base_window="1s")
    a.call("space.create", name="private", history=False)
    a.pair(b, space="private")
    a.client().apply("private:doc", [{"op": "include", "path": "/set", "value": "SECRET"}])
    written = a.client().put("private:doc", "SECRET", path="/key")
    cluster.settle(a, b, space="private")
    b.stop()
    deleted = a.client().delete("private:doc")

    def is_forgotten():
        try:
            a.call("get", doc="private:doc", at=written)
        except StaleBase:
            return True

    eventually(is_forgotten)
    a.stop()
    a.config["base_window"] = "24h"  # so no second window ends during this test
    a.start()
    assert b"SECRET" in decoded_store(a)
    b.start()
    eventually(lambda: b"SECRET" not in decoded_store(a), "the secrets to go")
    a.client().put("private:doc", {"new": 1}, base=deleted)
    cluster.settle(a, b, space="private")
    assert b.client().get("private:doc") == {"new": 1}
