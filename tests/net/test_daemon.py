import json
import socket
import stat
import urllib.request

import pytest

from crdtd.errors import Timeout
from crdtd.testing import Daemon, eventually
from tests.net.observing import arrives, findings, sees, states, write


def test_the_folder_is_private_and_has_one_daemon(daemon):
    write(daemon, "x")
    second = daemon.cli("run", "--no-discovery", "--listen", "127.0.0.1:0", check=False)
    assert (second.returncode, "already running" in second.stderr) == (1, True)
    write(daemon, "still served")
    own = [daemon.home, daemon.home / "identity.pem", daemon.home / "spaces.json"]
    for path in [*own, *(daemon.home / "spaces").iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert daemon.stop() == 0
    assert not daemon.socket.exists()


def test_a_taken_port_and_newer_or_damaged_files_are_refused_untouched(daemon):
    daemon.stop()
    run = ["run", "--no-discovery", "--listen", daemon.address]
    with socket.create_server(("127.0.0.1", daemon.port)):
        assert "Cannot listen" in daemon.cli(*run, check=False).stderr
    for name, content, complaint in [
        ("spaces.json", '{"format": 2}', "newer crdtd"),
        ("spaces.json", '{"format": 1, "spa', "damaged"),
        ("identity.pem", "", "damaged"),
    ]:
        path = daemon.home / name
        original = path.read_bytes()
        path.write_text(content)
        assert complaint in daemon.cli(*run, check=False).stderr
        assert path.read_text() == content
        path.write_bytes(original)
    (daemon.home / "peers.json").write_text("only a cache")
    daemon.start()


def test_doctor_with_no_daemon_no_pairing_and_a_stopped_peer(strangers):
    a, b = strangers
    assert findings(a) == {"not_paired"}
    with pytest.raises(Timeout, match="crdtd status"):
        a.call("wait", timeout=0.05)
    a.pair(b)
    sees(a, b="synced")
    assert "'b' is connected" in a.cli("doctor").stdout

    b.stop()
    assert "Start crdtd there" in a.cli("doctor", check=False).stdout
    report = b.cli("doctor", "--json", check=False)
    assert (report.returncode, json.loads(report.stdout)["findings"][0]["kind"]) == (
        1,
        "not_running",
    )


def test_both_sides_dial_at_once_and_keep_one_connection(cluster, pair):
    a, b = pair
    for attempt in range(2):
        for daemon in pair:
            daemon.stop()
        a.start().freeze()
        b.start()  # its call waits in a's backlog, and a's own is due when it wakes
        a.thaw()
        write(a, f"a{attempt}")
        arrives(b, f"a{attempt}")
    eventually(lambda: _connections(a, b) == 1, "one connection to remain")


def _connections(*daemons):
    ports = {f"{daemon.port:04X}" for daemon in daemons}
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    return sum(row[3] == "01" and row[1][-4:] in ports for row in rows)


def test_a_frozen_peer_shows_as_offline_and_catches_up(pair):
    a, b = pair
    b.freeze()
    write(a, "x")
    sees(a, b="offline")
    b.thaw()
    arrives(b, "x")
    sees(a, b="synced")


def test_a_restart_on_another_port_is_remembered(pair):
    a, b = pair
    b.stop()
    b.address = "127.0.0.1:0"
    b.start()
    sees(a, b="synced")
    a.stop()
    a.address = "127.0.0.1:0"
    a.start()
    sees(b, a="synced")
    assert a.call("status")["peers"][0]["address"] == b.address


def test_systemd_hears_of_readiness_peers_liveness_and_stopping(cluster, daemon):
    service = Daemon("service")
    cluster.daemons.append(service)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(service.home / "notify"))
        manager.settimeout(60)
        service.env |= {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "4000000"}

        def hear(line):
            while line not in manager.recv(1024).decode().splitlines():
                pass

        service.launch()
        hear("READY=1")
        assert states(service) == {}
        daemon.pair(service.start())
        hear("STATUS=1 of 1 peers connected")
        hear("WATCHDOG=1")
        service.stop()
        hear("STOPPING=1")


def test_metrics(cluster):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    a, b = cluster.start("a", metrics=address), cluster.start('b"\\')
    a.pair(b)
    write(b, "x")
    arrives(a, "x")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as response:
        lines = response.read().decode().splitlines()
    assert 'crdtd_documents{space="personal"} 1' in lines
    assert f'crdtd_peer_up{{peer="b\\"\\\\",id="{b.id}"}} 1' in lines
