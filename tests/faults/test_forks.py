"""A snapshot of a running machine, resumed twice, gives one replica id two histories."""

import shutil
import time

import pytest

from crdtd.errors import Invalid
from crdtd.testing.daemon import eventually
from tests.faults.stores import alarms, everything, incr, keys, query, store_of

# What a snapshot of memory would keep: the ids that the process writes under.
RESUMED = """
from crdtd.replica.replica import Replica

start = Replica.__init__

def resumed(self, *arguments):
    Replica.__init__ = start
    start(self, *arguments)
    self.author.replica, self.bulk_author.replica = 7, 8
    self.own_replicas |= {7, 8}

Replica.__init__ = resumed
"""


def resume(daemon, folder):
    (folder / "sitecustomize.py").write_text(RESUMED)
    daemon.stop()
    daemon.env["PYTHONPATH"] = str(folder)
    daemon.start()
    del daemon.env["PYTHONPATH"]


def fork(cluster, folder, common, first, second):
    """`b` hears the first resumption's writes, and `a` is the second, out of its reach."""
    a, b = cluster.paired(2)
    resume(a, folder)
    common(a)
    cluster.settle()
    a.stop()
    snapshot = shutil.copy(store_of(a), folder)
    resume(a, folder)
    first(a)
    cluster.settle()
    cluster.partition([a])
    a.stop()
    shutil.copyfile(snapshot, store_of(a))
    resume(a, folder)
    second(a)
    return a, b


def typing(word, by, times):
    def write(daemon):
        for _ in range(times):
            incr(daemon, by=by)
        ops = [{"op": "splice", "path": "/text", "at": 0, "insert": word}]
        daemon.call("apply", doc="notes", ops=ops)

    return write


def until_alarmed(*daemons):
    eventually(lambda: all("crdtd unfork" in alarms(daemon) for daemon in daemons), "the alarm")


@pytest.mark.parametrize(
    ("first", "second", "restart", "side"),
    [
        pytest.param(9, 1, True, 0, id="behind"),
        pytest.param(2, 2, False, 0, id="level", marks=pytest.mark.soak),
        pytest.param(1, 9, True, 1, id="ahead", marks=pytest.mark.soak),
    ],
)
def test_both_sides_raise_the_alarm_and_unfork_keeps_all_writes(
    cluster, tmp_path, first, second, restart, side
):
    writes = typing("old", 1, 3), typing("AAA", 10, first), typing("BBB", 1000, second)
    a, b = daemons = fork(cluster, tmp_path, *writes)
    if restart:
        a.restart()
    b.call("put", doc="later", value=True)
    before = everything(a), everything(b)
    with pytest.raises(Invalid, match="No connected peer"):
        a.call("unfork")
    cluster.heal()
    until_alarmed(a, b)
    assert (everything(a), everything(b)) == before
    eventually(lambda: not daemons[side].cli("unfork", check=False).returncode)
    cluster.settle()
    found = everything(a)
    assert found["count"] == {"n": 3 + 10 * first + 1000 * second} and found["later"]
    assert found["notes"]["text"] in ("AAABBBold", "BBBAAAold")
    assert not alarms(a) and not alarms(b)


@pytest.mark.soak
def test_a_fork_in_writes_that_skip_the_log(cluster, tmp_path):
    first, second = 7000, 6000

    def putting(doc, count):
        return lambda daemon: daemon.call("put", doc=doc, value=keys(count))

    a, b = fork(cluster, tmp_path, putting("c", 6000), putting("x", first), putting("y", second))
    a.restart()
    cluster.heal()
    until_alarmed(a, b)
    eventually(lambda: not a.cli("unfork", check=False).returncode)
    cluster.settle()
    assert everything(b) == {"c": keys(6000), "x": keys(first), "y": keys(second)}


def test_a_second_device_on_one_side_discards_its_copy(cluster, tmp_path):
    a, b = fork(cluster, tmp_path, typing("", 1, 1), typing("A", 10, 1), typing("B", 100, 2))
    b.pair(c := cluster.start())
    cluster.settle(b, c)
    cluster.heal()
    until_alarmed(a, b, c)
    assert "would send them back" in b.cli("unfork", check=False).stderr
    b.stop()
    c.cli("unfork", "--discard")
    cluster.settle(a, c)
    b.start()
    eventually(lambda: not b.cli("unfork", check=False).returncode)
    cluster.settle()
    assert everything(c)["count"] == {"n": 211}


def forget_log(daemon, also="SELECT 1"):
    """Leave only pages, as a repair or expiry does."""
    daemon.call("status")  # folds the log
    daemon.stop()
    path = store_of(daemon)
    floor = (
        "INSERT OR REPLACE INTO floor SELECT replica, max(last) FROM log WHERE replica GROUP BY 1"
    )
    query(path, floor)
    query(path, "DELETE FROM log")
    query(path, also)
    query(path, "DELETE FROM snapshots WHERE number < (SELECT max(number) FROM snapshots)")
    daemon.start()


def test_a_longer_history_that_arrives_as_pages_raises_the_alarm(cluster, tmp_path):
    writes = typing("old", 1, 3), typing("AAA", 10, 9), typing("BBB", 1000, 1)
    a, b = fork(cluster, tmp_path, *writes)
    a.restart()  # so it no longer knows the id for its own
    c = cluster.start()
    cluster.partition([a])
    b.pair(c)
    cluster.settle(b, c)
    b.stop()
    forget_log(c)
    c.cli("backup", tmp_path / "backup")
    assert "contradicts" in a.cli("import", tmp_path / "backup", check=False).stderr
    before = everything(a)
    cluster.heal()
    until_alarmed(a, c)
    assert everything(a) == before
    eventually(lambda: not a.cli("unfork", check=False).returncode)
    cluster.settle()
    assert everything(c)["count"] == {"n": 1093}
    assert everything(c)["notes"]["text"] in ("AAABBBold", "BBBAAAold")


def test_landmarks_travel_with_pages_and_raise_no_false_alarm(cluster):
    a, b = cluster.paired(2)
    for _ in range(2):
        incr(a)
        cluster.settle()
        b.stop()
        second = int(time.time())
        eventually(lambda second=second: incr(a) or time.time() > second + 1.1)
        a.call("put", doc="large", value=keys(6000, str(second)))  # so b is offered pages
        b.start()
        cluster.settle()
    assert not alarms(a) and not alarms(b)
    a.stop(), b.stop()
    ours, theirs = (sorted(query(store_of(d), "SELECT * FROM landmarks")) for d in (a, b))
    assert ours == theirs and len(ours) >= 5


def test_unfork_saves_the_values_that_had_lost_a_conflict(cluster, tmp_path):
    def rivalry(daemon):
        base = daemon.call("get", doc="count")["version"]
        for value in ({"loser": [1]}, "winner"):
            ops = [{"op": "add", "path": "/title", "value": value}]
            daemon.call("apply", doc="count", ops=ops, base=base)

    a, b = fork(cluster, tmp_path, incr, incr, rivalry)
    cluster.heal()
    until_alarmed(a, b)
    said = eventually(lambda: a.cli("unfork", check=False).stdout)
    assert "lost a conflict are in count.recovered" in said
    cluster.settle()
    assert everything(b) == {
        "count": {"n": 2, "title": "winner"},
        "count.recovered": {"/title": [{"loser": [1]}]},
    }


def test_past_the_last_landmark_the_shorter_history_can_be_read_back(cluster, tmp_path):
    a, b = fork(cluster, tmp_path, incr, typing("AAA", 10, 9), typing("BBB", 1000, 1))
    a.restart()
    before = a.call("get", doc="notes")
    forget_log(b, "DELETE FROM landmarks")
    cluster.heal()
    cluster.settle()
    assert a.call("get", doc="notes", at=before["version"])["value"] == {"text": "BBB"}
    assert "BBB" in a.cli("diff", "notes").stdout
