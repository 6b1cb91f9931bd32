"""Faults of the machine itself: its disk and its clock."""

from pathlib import Path

import pytest

from crdtd.errors import StorageError
from crdtd.testing import eventually
from tests.net.observing import alarms, arrives, findings, sees, states, write


def test_a_full_disk_stops_neither_the_daemon_nor_a_revocation(lan):
    a, b, c = lan.host("a"), lan.host("b"), lan.host("c")
    disk = a.home / "disk"
    lan.shell(f"mkdir {disk}; mount -t tmpfs -o size=8m tmpfs {disk}")
    a.env |= {"CRDTD_HOME": str(disk), "CRDTD_SOCKET": str(a.socket)}
    lan.paired(a, b, c)
    sees(b, a="synced", c="synced")
    a.stop()
    lan.shell(f"cat /dev/zero > {disk}/filler || true")

    a.start()
    assert "low_disk" in findings(a)
    with pytest.raises(StorageError, match="Free some space"):
        a.call("revoke", device="b")
    b.call("revoke", device="c")
    eventually(lambda: states(a).keys() == {"b"}, "a to bar c")
    assert "storage" in alarms(a)

    lan.shell(f"rm {disk}/filler")
    write(b, "x")
    arrives(a, "x")
    eventually(lambda: not alarms(a), "a to save the revocation")
    b.stop()
    a.restart()
    assert states(a).keys() == {"b"}


def fake_clock(host, setting):
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    if not libraries:
        pytest.skip("libfaketime is not installed")
    (host.home / "clock.new").write_text(setting)
    (host.home / "clock.new").replace(host.home / "clock")
    host.env |= {
        "LD_PRELOAD": str(libraries[0]),
        "FAKETIME_TIMESTAMP_FILE": str(host.home / "clock"),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }


def test_wrong_clocks_only_warn_and_a_jump_counts_as_a_resume(lan):
    a, c = lan.host("a"), lan.host("c")
    fake_clock(a, "+1y")
    fake_clock(c, "@1970-01-02 00:00:00")
    lan.paired(a, c)
    write(a, "x")
    arrives(c, "x")
    assert "clock_skew" in findings(a) & findings(c)

    a.freeze()
    fake_clock(a, "+2y")
    a.shell("ip link set eth0 down; ip link set eth0 up")  # as Wi-Fi does on waking
    a.thaw()
    eventually(lambda: "clock jumped" in a.log, "a to notice")
    write(a, "y")
    arrives(c, "y")
    assert not alarms(a) | alarms(c)
