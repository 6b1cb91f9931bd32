"""Harm to the write-ahead log of a daemon that was killed."""

import random
import shutil
from pathlib import Path

import pytest

from crdtd.safety.checks import check_unopened
from crdtd.store.database import Damaged
from crdtd.testing.daemon import eventually
from tests.faults.stores import (
    alarms,
    everything,
    flip,
    flip_within,
    incr,
    store_of,
    until_holds,
    wrecks_of,
)

FRAME = 24 + 4096
WRITTEN = {f"doc{n}": f"value number {n} of five" for n in range(5)}


def write_and_kill(daemon):
    """Return the log, and where each commit ends in it."""
    wal, ends = Path(f"{store_of(daemon)}-wal"), []
    with daemon.client() as client:
        for doc, value in WRITTEN.items():
            client.put(doc, value)
            ends.append(wal.stat().st_size)
    daemon.kill()
    return wal, ends


def forget_witness(daemon):
    """It is never synced, so a power cut may take it."""
    Path(f"{store_of(daemon)}-witness").unlink()


def until_salvaged(daemon):
    eventually(lambda: list((daemon.home / "spaces").glob("*.damaged-*.txt")), "the salvage")


@pytest.mark.parametrize("power_cut", [False, True])
@pytest.mark.parametrize("place", ["header", "frame"])
def test_commits_behind_a_flipped_byte_are_salvaged(daemon, place, power_cut):
    wal, ends = write_and_kill(daemon)
    flip(wal, 17 if place == "header" else ends[0] + 24 + 1000)
    found = wal.read_bytes()
    if power_cut:
        forget_witness(daemon)
    daemon.start()
    until_salvaged(daemon)
    assert everything(daemon) == WRITTEN
    (wreck,) = wrecks_of(daemon)
    assert Path(f"{wreck}-wal-as-found").read_bytes() == found and not alarms(daemon)


def test_unsent_commits_behind_a_flipped_byte_reach_a_peer(cluster, apart):
    a, b = apart
    wal, _ = write_and_kill(a)
    flip(wal, wal.read_bytes().index(WRITTEN["doc0"].encode()))
    a.start()
    cluster.heal()
    until_salvaged(a)
    cluster.settle()
    assert everything(b) == {"common": {"kept": True}, **WRITTEN} and not alarms(a)


HARMS = {
    "last commit": lambda wal, ends: flip_within(wal, WRITTEN["doc4"].encode()),
    "cut": lambda wal, ends: wal.write_bytes(wal.read_bytes()[: ends[2] + 100]),
    "deleted": lambda wal, ends: wal.unlink(),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_lost_commit_raises_an_alarm(daemon, harm):
    HARMS[harm](*write_and_kill(daemon))
    daemon.start()
    eventually(lambda: "may be lost" in alarms(daemon))
    assert len(everything(daemon)) == {"last commit": 4, "cut": 3, "deleted": 0}[harm]


def test_a_torn_last_commit_is_no_damage(daemon):
    wal, ends = write_and_kill(daemon)
    assert ends[4] - ends[3] > 2 * FRAME
    with wal.open("r+b") as file:  # its first frame never reached the disk, but its last did
        file.truncate(ends[4])
        file.seek(ends[3])
        file.write(bytes(FRAME))
    forget_witness(daemon)
    daemon.start()
    assert len(everything(daemon)) == 4
    daemon.call("put", doc="doc4", value=WRITTEN["doc4"])
    daemon.kill()
    daemon.start()
    assert everything(daemon) == WRITTEN and not alarms(daemon) and not wrecks_of(daemon)


@pytest.mark.parametrize("length", [0, 10, 32, 33, 32 + FRAME])
def test_a_kill_while_a_log_is_begun_is_no_damage(daemon, length):
    wal, _ = write_and_kill(daemon)
    beginning = wal.read_bytes()[:length]
    daemon.start().stop()
    wal.write_bytes(beginning)
    daemon.start()
    assert everything(daemon) == WRITTEN and not alarms(daemon) and not wrecks_of(daemon)


def test_any_flipped_byte_of_the_header_is_damage(daemon):
    wal, _ = write_and_kill(daemon)
    intact = wal.read_bytes()
    for offset in range(32):
        wal.write_bytes(intact)
        flip(wal, offset)
        with pytest.raises(Damaged):
            check_unopened(store_of(daemon))


@pytest.mark.parametrize("rounds", [3, pytest.param(30, marks=pytest.mark.soak)])
def test_random_bytes_lose_nothing_silently(daemon, tmp_path, rounds):
    client = daemon.client()
    for number in range(60):  # so that the log has been reused, and ends in stale frames
        client.put("count", number)
    wal, _ = write_and_kill(daemon)
    intact, whole = shutil.copytree(wal.parent, tmp_path / "intact"), 0
    for seed in range(rounds):
        print("seed", seed)
        rng = random.Random(seed)
        shutil.rmtree(wal.parent)
        shutil.copytree(intact, wal.parent)
        for _ in range(rng.choice([1, 3, 30])):
            frame = 32 + FRAME * rng.randrange(wal.stat().st_size // FRAME)
            flip(wal, frame + rng.choice([rng.randrange(-32, 24), rng.randrange(FRAME)]))
        daemon.start()
        if wrecks_of(daemon):
            until_salvaged(daemon)
        if "may be lost" not in alarms(daemon):
            assert everything(daemon) == {"count": 59, **WRITTEN}
            whole += 1
        daemon.stop()
        assert "Traceback" not in daemon.log
    print(f"{rounds} damaged logs: {whole} lost nothing, and the rest raised an alarm")


def test_unsent_writes_outlive_a_deleted_file_in_its_wal(cluster, apart):
    a, b = apart
    incr(a)
    a.call("put", doc="long", value=(long := random.Random(0).randbytes(6000).hex()))
    write_and_kill(a)
    store_of(a).unlink()
    a.start()
    cluster.heal()
    until_holds(b, {"common": {"kept": True}, "count": {"n": 1}, "long": long, **WRITTEN})
    eventually(lambda: not alarms(a))


def write_past_the_wal(daemon):
    """Leave in the write-ahead log only records that follow from others in the file."""
    for number in range(20):
        daemon.call("put", doc=f"early{number}", value=random.Random(number).randbytes(900).hex())
    daemon.restart()
    write_and_kill(daemon)
    store_of(daemon).unlink()
    daemon.start()


def test_a_deleted_file_that_took_unsent_writes_along_is_an_alarm(cluster, apart):
    a, b = apart
    write_past_the_wal(a)
    cluster.heal()
    eventually(lambda: "may be lost" in alarms(a))
    eventually(lambda: WRITTEN.items() <= everything(b).items())


def test_alone_the_scraps_of_a_deleted_file_leave_room_for_a_backup(daemon, tmp_path):
    incr(daemon)
    daemon.cli("backup", tmp_path / "backup")
    write_past_the_wal(daemon)
    until_salvaged(daemon)
    daemon.cli("import", tmp_path / "backup")
    found = everything(daemon)
    assert found["count"] == {"n": 1} and "may be lost" in alarms(daemon)
    assert {doc: found[f"{doc}.recovered"] for doc in WRITTEN} == WRITTEN
