import random
from functools import partial
from itertools import pairwise

import pytest

from crdtd.document import reading
from crdtd.document.document import Document
from crdtd.document.put import put
from crdtd.errors import NotFound, StaleBase
from crdtd.replica import history, past, retention
from crdtd.replica.replica import Replica
from crdtd.replica.retention import Retention
from crdtd.replica.scrubbing import Scrubber
from crdtd.replica.views import OLDEST_BASE
from crdtd.replica.writing import BulkWrite, Burst
from crdtd.store.database import Database

HOUR, DAY = 3600, 86400


class Store:
    """A replica on a clock of its own, with the upkeep that a daemon does."""

    def __init__(self, keep):
        self.time, self.keep, self.rng = 1.8e9, keep, random.Random(0)
        self.replica = Replica(
            Database(None), "d", lambda: self.time, lambda: self.rng.getrandbits(62)
        )
        self.scrubber = Scrubber(self.replica)

    def write(self, value, doc="doc", large=False):
        action = partial(put, path=(), value=value)
        write = (BulkWrite if large else Burst)(self.replica, doc)
        write.run(action)
        write.finish()
        self.replica.commit()
        return self.replica.number

    def tidy(self):
        replica = self.replica
        if replica.snapshot.since < replica.number:
            state = replica.state()
            tree = state.fold()
            replica.pages.save()
            replica.checkpoint(state, tree)
            del state  # it pins its tree
        expired = retention.expire(replica, self.keep)[0]
        if (self.keep.is_forgetful and self.scrubber.run()) or expired:
            replica.pages.delete(retention.garbage(replica))

    def read(self, number):
        return reading.get(Document(past.cells_at(self.replica, "doc", number)), ("n",))

    def rewrite(self, seconds, every):
        """Give each of ten fields a new value at an interval, with upkeep once a minute at most."""
        for _ in range(seconds // every):
            self.time += every
            self.write({f"field{n}": self.rng.randrange(10**6) for n in range(10)})
            if self.time % 60 < every:
                self.tidy()


def test_a_version_is_read_rightly_or_refused_and_older_ones_are_sparser():
    store, written = Store(Retention(10 * DAY, DAY, log_bytes=10_000)), {}
    for n in range(500):
        store.time += HOUR
        bulk = {f"{n}/{key}": 0 for key in range(5001)} if n in (200, 400, 490) else {}
        written[store.write({"n": n, "bulk": bulk}, large=bool(bulk))] = n
        if n % 3:
            store.tidy()
    ages = []
    for number, n in written.items():
        try:
            assert store.read(number) == n
        except StaleBase:
            continue
        ages.append(499 - n)
    assert ages[-25:] == list(range(24, -1, -1))
    assert 240 <= ages[0] <= 240 * 1.25
    assert len(ages) < 100
    assert all(older - newer <= max(older / 4, 2) for older, newer in pairwise(ages))
    listed = history.changes(store.replica, "doc", store.replica.number)
    assert [499 - written[change.number] for change in listed] == ages[::-1]
    assert 200 <= 499 - store.read(history.number_at(store.replica, store.time - 200 * HOUR)) < 250
    with pytest.raises(NotFound):
        history.number_at(store.replica, store.time - 20 * DAY)


def test_history_is_bounded_by_size_but_the_base_window_is_not():
    store = Store(Retention(30 * DAY, 10 * HOUR, log_bytes=50_000, page_bytes=100_000))
    numbers = []
    for n in range(100):
        store.time += HOUR
        numbers.append(store.write({"n": n, "noise": store.rng.randbytes(20_000).hex()}))
        store.tidy()
    assert [store.read(number) for number in numbers[-11:]] == list(range(89, 100))
    assert store.replica.database.size() < 11 * 70_000 + 250_000


def test_a_deleted_document_is_found_in_thinned_history():
    store = Store(Retention(30 * DAY, HOUR, log_bytes=0))
    store.write({"n": "last"})
    store.tidy()
    store.time += DAY
    burst = Burst(store.replica, "doc")
    burst.run(lambda editor: editor.transaction.remove(("", "")))
    burst.finish()
    for n in range(5):
        store.write(n, doc="other")
        store.tidy()
        store.time += DAY
    root = dict(store.replica.state().roots())["doc"]
    assert past.first_logged(store.replica) > 3
    assert store.read(history.Graveyard(store.replica).last_seen("doc", root)) == "last"


@pytest.mark.soak
def test_a_month_of_rewrites():
    """Only the last 36 hours, which is more than the log holds, have a write every second.

    Before the log begins, a state costs the same however many writes led to it.
    """
    store = Store(Retention(30 * DAY, DAY))
    store.rewrite(30 * DAY, every=600)
    store.rewrite(36 * HOUR, every=1)
    replica = store.replica
    total = replica.database.size()
    window = replica.log.bytes_between(replica.log.progress(OLDEST_BASE), replica.number)
    print(f"{total:,} bytes, of which the base window's log takes about {window:,}")
    assert total < 80_000_000
    assert past.first_logged(replica) > 30 * DAY // 600
