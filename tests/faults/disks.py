"""Scenarios on a file system of their own. Each runs in a private mount namespace:

unshare -m python -m tests.faults.disks SCENARIO FOLDER
"""

import fcntl
import os
import random
import shutil
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from crdtd.errors import StorageError
from crdtd.testing import Cluster
from crdtd.testing.daemon import eventually
from tests.faults.load import Ledger
from tests.faults.stores import alarms, everything, incr, keys, store_of, until_holds, wrecks_of

EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING = 0x8004587D, struct.pack("I", 2)


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def move_onto(daemon, folder, *mount):
    """Put a daemon's stores on a new mount."""
    stores = daemon.home / "spaces"
    daemon.stop()
    shutil.copytree(stores, folder / "stores")
    run("mount", *mount, stores)
    shutil.copytree(folder / "stores", stores, dirs_exist_ok=True)
    run("sync", "--file-system", stores)
    daemon.start()
    return stores


def fill(disk):
    with suppress(OSError), (disk / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))


def full_disk(cluster, folder):
    a, b = cluster.paired(2)
    disk, rng = move_onto(a, folder, "-t", "tmpfs", "-o", "size=16m", "tmpfs"), random.Random(0)
    ledger = Ledger(a, "ledger")
    ledger.write(rng, rounds=5)
    watch = (watcher := a.client()).watch("ledger", on_change=lambda change: None)
    fill(disk)
    for restart in (None, a.kill, a.stop):
        if restart:
            restart()
            fill(disk)
            a.start()
        refusal = ledger.write(rng, rounds=10_000)
        assert isinstance(refusal, StorageError) and "is full" in str(refusal), refusal
        assert ledger.check() == ledger.acknowledged
        assert "is full" in alarms(a)
        incr(b)
    b.call("put", doc="large", value=keys(6000))
    a.cli("backup", folder / "backup")
    assert not a.cli("verify", check=False).returncode
    (disk / "ballast").unlink()
    eventually(lambda: everything(a).get("large") == keys(6000), "it to catch up unaided")
    assert ledger.write(rng, rounds=5) is None
    cluster.settle()
    assert ledger.check(b) == ledger.acknowledged and everything(a)["count"] == {"n": 3}
    assert not alarms(a) and not wrecks_of(a) and "Traceback" not in a.log
    assert a.log.count("is full") < 20
    a.call("status")  # folds the log, so that no upkeep is left to find the room
    fill(disk)
    with pytest.raises(StorageError, match="is full"):
        a.call("put", doc="refused", value=os.urandom(1 << 20).hex())
    assert "is full" in alarms(a)
    (disk / "ballast").unlink()
    assert not alarms(a)
    final = a.call("get", doc="ledger")["value"]
    eventually(lambda: watcher.pump() or watch.value == final, "the watcher")


def full_disk_and_more(cluster, folder):
    daemon, other = cluster.start(), cluster.start()
    incr(daemon)
    disk = move_onto(daemon, folder, "-t", "tmpfs", "-o", "size=4m", "tmpfs")
    other.call("put", doc="large", value=(large := os.urandom(1 << 18).hex()))
    other.cli("backup", folder / "backup")
    fill(disk)
    refusal = daemon.cli("import", folder / "backup", check=False).stderr
    assert "is full" in refusal and "import the backup again" in refusal, refusal
    store_of(daemon).unlink()
    with pytest.raises(StorageError):
        incr(daemon)
    eventually(lambda: "too full to put it back" in alarms(daemon))
    daemon.cli("backup", folder / "rescue")
    (disk / "ballast").unlink()
    eventually(lambda: not alarms(daemon))
    until_holds(daemon, {"count": {"n": 1}})
    daemon.cli("import", folder / "backup")
    daemon.restart()
    assert everything(daemon) == {"count": {"n": 1}, "large": large} and not wrecks_of(daemon)


def power_cuts(cluster, folder, count):
    image, daemon = folder / "disk", cluster.start()
    run("truncate", "-s", "256M", image)
    run("mkfs.ext4", "-q", image)
    disk, total = move_onto(daemon, folder, "-o", "loop", image), 0
    ledgers = []
    for seed in range(int(count)):
        rng = random.Random(seed)
        ledgers.append(ledger := Ledger(daemon, f"ledger {seed}"))
        assert ledger.write(rng, rounds=1) is None
        cut = threading.Timer(rng.uniform(0.02, 0.4), cut_power, [disk, daemon])
        cut.start()
        ledger.write(rng)
        cut.join()
        run("umount", disk)
        run("mount", "-o", "loop", image, disk)
        daemon.start()
        ledger.check()
        total += len(ledger.acknowledged)
    for ledger in ledgers:
        ledger.check()
    assert daemon.call("verify")["intact"] and not wrecks_of(daemon)
    print(f"{count} power cuts, {total} acknowledged writes, none lost")


def cut_power(disk, daemon):
    assert disk.is_mount()  # never the file system that holds it
    descriptor = os.open(disk, os.O_RDONLY)
    fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING)
    os.close(descriptor)
    daemon.kill()


if __name__ == "__main__":
    scenario = {f.__name__: f for f in (full_disk, full_disk_and_more, power_cuts)}[sys.argv[1]]
    with Cluster() as cluster:
        try:
            scenario(cluster, Path(sys.argv[2]), *sys.argv[3:])
        finally:
            for daemon in cluster.daemons:
                daemon.kill()
                print(daemon.log, file=sys.stderr)
                if (daemon.home / "spaces").is_mount():
                    run("umount", daemon.home / "spaces")
