import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from crdtd.errors import NotFound, Recovering, StorageError
from crdtd.store.database import Database
from crdtd.store.pages import Pages
from crdtd.testing.daemon import eventually
from tests.faults.stores import (
    alarms,
    everything,
    flip,
    flip_within,
    incr,
    keys,
    leaves_with,
    patiently,
    query,
    store_of,
    until_holds,
    wrecks_of,
)

LARGE = keys(6000)  # goes straight into pages, and never into the log


def test_a_bad_page_heals_from_a_peer_and_unsent_writes_keep_their_dots(cluster, pair):
    a, b = pair
    b.call("put", doc="large", value=LARGE)
    cluster.settle()
    cluster.partition([a])
    incr(a, by=5)
    a.call("put", doc="unsent", value=keys(6000, "u"))
    incr(a, by=2)
    incr(b, by=100)
    a.stop()
    for leaf in leaves_with(store_of(a), "k003000"):
        flip_within(store_of(a), leaf)
    damaged = store_of(a).stat().st_ino
    a.start()
    with pytest.raises(StorageError, match="damaged"):
        a.call("get", doc="large", path="/k003000")
    eventually(lambda: "until another writer is reached" in alarms(a))
    cluster.heal()
    expected = {"large": LARGE, "unsent": keys(6000, "u"), "count": {"n": 107}}
    until_holds(b, expected)
    cluster.settle()
    eventually(lambda: not alarms(a))
    assert [wreck.stat().st_ino for wreck in wrecks_of(a)] == [damaged]
    assert a.call("verify")["intact"]


def test_a_newcomer_gets_nothing_damaged(cluster):
    a, b = cluster.paired(2)
    incr(a, "large")
    a.call("put", doc="large", path="/keys", value=LARGE)
    incr(a, "large")
    cluster.settle()
    b.stop()
    a.stop()
    flip_within(store_of(a), leaves_with(store_of(a), "k003000")[0])
    a.start()
    a.pair(c := cluster.start())
    eventually(lambda: wrecks_of(a))
    b.start()
    for daemon in (a, b, c):
        until_holds(daemon, {"large": {"keys": LARGE, "n": 2}})
    eventually(lambda: not alarms(a))
    assert everything(a) == everything(b)


def test_alone_it_keeps_what_is_readable_and_says_how_to_restore(daemon, tmp_path):
    daemon.call("put", doc="large", value=LARGE)
    daemon.call("put", doc="other", value=keys(6000, "o"))
    incr(daemon, by=3)
    daemon.cli("backup", tmp_path / "backup")
    path = store_of(daemon)
    daemon.call("space.create", name="work")
    daemon.call("put", doc="work:plan", value=[1])
    daemon.stop()
    leaves = leaves_with(path, "k003000")
    daemon.start()
    for leaf in leaves:
        flip_within(path, leaf)
    checked = daemon.cli("verify", check=False)
    assert checked.returncode == 1 and "personal: The store is damaged: page" in checked.stdout
    assert daemon.call("get", doc="work:plan")["value"] == [1]
    eventually(lambda: "Possibly incomplete: 'large'" in alarms(daemon))
    assert "restore DOC --from" in alarms(daemon)
    found = everything(daemon)
    assert (found["other"], found["count"]) == (keys(6000, "o"), {"n": 3})
    assert found["large"].items() < LARGE.items() and len(found["large"]) > 5000
    daemon.cli("restore", "large", "--from", tmp_path / "backup")
    wrecks_of(daemon)[0].unlink()
    assert everything(daemon)["large"] == LARGE and not alarms(daemon)
    daemon.restart()
    assert "count twice" in daemon.cli("import", tmp_path / "backup", check=False).stderr
    daemon.cli("backup", tmp_path / "later")
    daemon.cli("import", tmp_path / "later")
    assert everything(daemon)["count"] == {"n": 3}


def test_writes_after_a_bad_log_record_are_salvaged(cluster, apart):
    a, b = apart
    a.call("put", doc="first", value="a value that will rot")
    a.call("put", doc="second", value={"safe": 1})
    a.stop()
    path = store_of(a)
    query(path, "DELETE FROM snapshots WHERE number > 1")  # as if no checkpoint had come
    flip_within(path, b"a value that will rot")
    a.start()
    cluster.heal()
    until_holds(b, {"common": {"kept": True}, "second": {"safe": 1}})
    eventually(lambda: "may be lost" in alarms(a))
    cluster.settle()


HARMS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    "header": lambda path: flip(path, 3),
    "schema": lambda path: flip_within(path, b"requests BLOB"),
    "small table": lambda path: flip_within(path, b"=app 1"),
}


def test_a_store_that_is_ruined_at_start_comes_back_from_a_peer(cluster, pair):
    a, b = pair
    a.call("put", doc="large", value=LARGE)
    for number, (name, harm) in enumerate(HARMS.items(), 1):
        a.client(name="app").put("last", name)
        cluster.settle()
        a.stop()
        if name == "small table":
            query(store_of(a), "UPDATE clients SET seq = 1")
        harm(store_of(a))
        a.start()
        until_holds(a, {"large": LARGE, "last": name})
        assert len(wrecks_of(a)) == number
    assert everything(b) == everything(a)


def test_a_wiped_device_may_write_before_it_rejoins(cluster, apart):
    a, b = apart
    a.stop()
    store_of(a).unlink()
    a.start()
    a.call("put", doc="common", path="/new", value=1)
    cluster.heal()
    until_holds(b, {"common": {"kept": True, "new": 1}})
    eventually(lambda: not alarms(a))


def test_a_store_deleted_while_in_use_loses_nothing(daemon):
    incr(daemon)
    for path in (daemon.home / "spaces").iterdir():
        path.unlink()
    with pytest.raises(StorageError, match="deleted"):
        incr(daemon)
    patiently(lambda: incr(daemon))
    daemon.restart()
    assert everything(daemon) == {"count": {"n": 2}} and not alarms(daemon)


def test_a_store_deleted_just_before_a_stop_loses_nothing(daemon):
    incr(daemon)
    daemon.call("status")  # folds the log, so that no upkeep is left to notice
    store_of(daemon).unlink()
    daemon.restart()
    assert everything(daemon) == {"count": {"n": 1}} and not alarms(daemon)


def test_alone_a_missing_store_is_an_alarm(daemon):
    incr(daemon)
    daemon.stop()
    store_of(daemon).unlink()
    daemon.start()
    eventually(lambda: "may be lost" in alarms(daemon))
    assert "crdtd import" in alarms(daemon)


def test_a_store_that_cannot_be_opened_leaves_the_others_running(daemon):
    incr(daemon)
    path = store_of(daemon)
    daemon.call("space.create", name="work")
    daemon.stop()
    (obstacle := path.with_name(f"{path.name}-wal")).mkdir()
    daemon.start()
    incr(daemon, "work:count")
    assert "personal: Out of service" in alarms(daemon)
    obstacle.rmdir()
    until_holds(daemon, {"count": {"n": 1}})


def test_unsent_writes_on_a_lost_page_overwrite_nothing(cluster, apart):
    a, b = apart
    a.call("put", doc="common", path="/keys", value=LARGE)
    b.call("put", doc="common", path="/kept", value="theirs")
    a.stop()
    flip_within(store_of(a), leaves_with(store_of(a), "k003000")[0])
    a.start()
    a.call("verify")
    cluster.heal()
    eventually(lambda: "for you to merge: 'common.recovered'" in alarms(a))
    cluster.settle()
    found = everything(b)
    assert found["common"] == {"kept": "theirs"}
    assert len(found["common.recovered"]["keys"].items() & LARGE.items()) > 5000


NEWER_RELEASE = """import os, sqlite3, sys
store = sqlite3.connect(sys.argv[1])
store.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA user_version = 2;")
"""


@pytest.mark.parametrize("ending", ["store.close()", "os._exit(0)"], ids=["stopped", "killed"])
def test_a_newer_store_is_refused_untouched(daemon, ending):
    def files():
        return {path: path.read_bytes() for path in (daemon.home / "spaces").iterdir()}

    daemon.stop()
    subprocess.run([sys.executable, "-c", NEWER_RELEASE + ending, store_of(daemon)], check=True)
    before = files()
    with pytest.raises(RuntimeError, match="Upgrade crdtd"):
        daemon.start()
    assert files() == before


@pytest.mark.parametrize("rounds", [3, pytest.param(150, marks=pytest.mark.soak)])
def test_random_bytes_never_cost_a_peer_anything(cluster, pair, tmp_path, rounds):
    a, b = pair
    a.call("put", doc="large", value=LARGE)
    for number in range(40):
        incr(pair[number % 2])
    cluster.settle()
    expected = everything(b)
    a.stop()
    path = store_of(a)
    intact = shutil.copy(path, tmp_path)
    for seed in range(rounds):
        print("seed", seed)
        rng = random.Random(seed)
        for old in path.parent.iterdir():
            old.unlink()
        data = shutil.copyfile(intact, path).read_bytes()
        used = [offset for offset, byte in enumerate(data) if byte and offset > 63]
        for offset in rng.sample(used, rng.choice([1, 1, 3, 30])):
            flip(path, offset)
        a.start()
        a.call("verify")
        until_holds(a, expected)
        cluster.settle()
        assert everything(b) == expected
        a.stop()
        assert "Traceback" not in a.log


def test_expiry_and_sweeping_never_look_like_damage(cluster):
    daemon = cluster.start(history="1s", base_window="1s")

    def churn():
        daemon.call("put", doc="d", value=keys(300, str(random.random())))
        (verdict,) = daemon.call("verify")["spaces"]
        assert not verdict["problems"]
        return verdict["records"]

    for _ in range(5):
        records = churn()
    eventually(
        lambda: daemon.call("verify")["spaces"][0]["records"] < records, "the log's trimming"
    )
    churn()
    assert not wrecks_of(daemon)


def test_a_check_reads_one_moment_and_keeps_nobody_waiting(tmp_path):
    with closing(Database(tmp_path / "store")) as database, ThreadPoolExecutor(1) as other:
        pages = Pages(database)
        pages.store([(b"before", b"")])
        with database.frozen() as frozen, frozen._lock:  # as during one long statement
            more = [(b"%d" % n, bytes(4000)) for n in range(500)]  # enough for a checkpoint
            other.submit(pages.store, more).result(timeout=30)
            assert Pages(frozen).hashes() == {b"before"}
            assert frozen.one("PRAGMA integrity_check") == "ok"
        assert len(pages.hashes()) == 501
        probe = f"import sqlite3; sqlite3.connect({str(database.path)!r}, 0).execute('VACUUM')"
        assert (
            b"locked" in subprocess.run([sys.executable, "-c", probe], capture_output=True).stderr
        )


def test_what_is_missing_during_recovery_does_not_pass_for_deleted(cluster, apart):
    a, _ = apart
    changes, client = [], a.client()
    watch = client.watch("common", on_change=changes.append)
    a.stop()
    store_of(a).unlink()
    a.start()
    for method, params in (
        ("get", {"doc": "common"}),
        ("watch", {"doc": "common"}),
        ("apply", {"doc": "common", "ops": [{"op": "remove", "path": "/kept"}]}),
        ("list", {}),
    ):
        with pytest.raises(Recovering, match="may yet come back"):
            a.call(method, **params)
    assert a.cli("get", "common", check=False).returncode == 1
    client.put("new", 1)
    assert client.get("new") == 1 and not changes and not watch.closed
    cluster.heal()
    eventually(lambda: client.pump() or changes, "the watch to resume")
    assert not any(change.deleted for change in changes) and watch.value == {"kept": True}
    with pytest.raises(NotFound):
        a.call("get", doc="never")


def test_a_mirror_waits_for_recovery(cluster, apart, tmp_path):
    a, _ = apart
    a.stop()
    store_of(a).unlink()
    a.start()
    command = [sys.executable, "-m", "crdtd", "mirror", "common", file := tmp_path / "common.json"]
    with subprocess.Popen(command, env=a.env, stderr=subprocess.PIPE, text=True) as mirror:
        try:
            assert "being rebuilt" in mirror.stderr.readline()
            cluster.heal()
            eventually(lambda: file.exists() and "kept" in file.read_text())
        finally:
            mirror.terminate()


def test_deleting_the_kept_file_ends_the_wait(apart):
    a, _ = apart
    a.stop()
    store_of(a).unlink()
    a.start()
    wrecks_of(a)[0].unlink()
    until_holds(a, {})


def test_with_only_a_reader_left_the_alarm_says_how_to_use_its_copy(cluster, daemon, tmp_path):
    daemon.pair(reader := cluster.start("kiosk"), role="reader")
    incr(daemon, by=3)
    cluster.settle(daemon, reader)
    daemon.stop()
    store_of(daemon).unlink()
    daemon.start()
    eventually(lambda: "may be lost" in alarms(daemon))
    assert "'kiosk'" in alarms(daemon) and "crdtd backup --space personal FILE" in alarms(daemon)
    incr(daemon)
    reader.cli("backup", "--space", "personal", tmp_path / "copy")
    daemon.cli("import", tmp_path / "copy")
    cluster.settle(daemon, reader)
    assert everything(reader) == {"count": {"n": 4}}


def test_a_store_that_damage_emptied_is_not_deleted_as_empty(cluster, apart):
    a, _ = apart
    loner = cluster.start()
    incr(loner)
    for daemon in (a, loner):
        daemon.stop()
        flip(store_of(daemon), 3)
        daemon.start()
    assert "was damaged" in a.cli("space", "leave", "personal", check=False).stderr
    loner.cli("space", "rotate", "personal")
    assert wrecks_of(a) and wrecks_of(loner)


@pytest.mark.parametrize("base_window", [pytest.param("24h", marks=pytest.mark.soak), "0s"])
def test_two_writers_that_lose_different_pages_at_once_lose_nothing(cluster, base_window):
    a, b = pair = cluster.paired(2, base_window=base_window)
    incr(a, by=5)
    incr(a, "visits", by=5)
    a.call("put", doc="first", value=keys(6000, "f"))
    a.call("put", doc="large", value=LARGE)
    cluster.settle()
    cluster.partition([a])
    for daemon, key in ((a, "k002000"), (b, "k004000")):
        daemon.stop()
        query(path := store_of(daemon), "DELETE FROM log")  # as if history had expired
        query(path, "DELETE FROM snapshots WHERE number < (SELECT max(number) FROM snapshots)")
        for leaf in leaves_with(path, key):
            flip_within(path, leaf)
        daemon.start()
        assert not daemon.call("verify")["intact"]
    cluster.heal()
    eventually(lambda: all("has been rebuilt" in alarms(daemon) for daemon in pair))
    cluster.settle()
    found = everything(a)
    assert found["count"] == found["visits"] == {"n": 5} and found["first"] == keys(6000, "f")
    assert found["large"] | found.get("large.recovered", {}) == LARGE
    assert not any("Unreadable" in alarms(daemon) for daemon in pair)


def test_a_lost_list_of_spaces_raises_an_alarm_whose_remedy_works(cluster):
    [a] = cluster.paired(1)
    incr(a, by=5)
    a.stop()
    folder = (old := store_of(a)).parent
    (folder.parent / "spaces.json").unlink()
    a.start()
    assert str(old) in alarms(a)
    before = set(folder.glob("*.db"))
    a.cli("space", "create", "found")
    a.stop()
    [new] = set(folder.glob("*.db")) - before
    old.rename(new)
    a.start()
    assert a.call("get", doc="found:count")["value"] == {"n": 5}
    assert not alarms(a)


def test_joining_again_finds_the_store_that_the_list_of_spaces_lost(cluster, apart):
    a, b = apart
    incr(a)
    a.stop()
    (a.home / "spaces.json").unlink()
    cluster.heal()
    assert "Join the space again" in alarms(a.start())
    b.pair(a)
    until_holds(b, {"common": {"kept": True}, "count": {"n": 1}})
    assert not alarms(a)
