import json
import signal

from crdtd.cli.status import problems, render
from tests.cli.terminal import Terminal


def test_status_follows_a_peer_that_leaves_and_returns(cluster):
    laptop, desktop = cluster.paired(["laptop", "[bold]desktop"])
    laptop.cli("wait", "--timeout", "1m")
    with Terminal(laptop, "status", "--watch") as live:
        assert "[bold]desktop" in live.expect("synced")
        laptop.cli("status", "--check")
        cluster.partition([laptop], [desktop])
        live.expect("offline")
        live.process.send_signal(signal.SIGINT)
        assert "Traceback" not in live.finish()
    laptop.cli("set", "d", "/a", "b")
    check = laptop.cli("status", "--check", "--json", check=False)
    assert check.returncode == 1 and "No peer is reachable" in check.stderr
    assert json.loads(check.stdout)["peers"][0]["behind"] > 0
    assert desktop.call("list")["docs"] == []
    with Terminal(laptop, "wait") as waiting:
        waiting.expect("Waiting for peers")
        cluster.heal()
        waiting.finish()
        assert waiting.process.returncode == 0
    assert desktop.call("get", doc="d")["value"] == {"a": "b"}


def test_the_view_shows_progress_absence_and_alarms():
    peer = {"address": None, "behind": 0, "last_seen": 100, "error": None}
    status = {
        "device": {"id": "a", "name": "laptop", "address": "[::]:7464"},
        "spaces": [
            {"name": "personal", "role": "admin", "docs": 1200, "conflicts": 0, "root": "ab"}
            | {"holding_collection": ["old\x1b[2J\n"]}
        ],
        "peers": [
            peer
            | {"id": "b", "name": "nas", "state": "syncing"}
            | {"received_pages": 30, "wanted_pages": 70},
            peer | {"id": "c", "name": "old\x1b[2J\n", "state": "offline", "behind": 1},
        ],
        "alarms": [{"kind": "storage", "message": "The disk is full."}],
        "warnings": [],
    }
    view = render(status, now=100 + 3 * 86400)
    assert "[###       ] 30 pages received, 70 to go" in view
    assert "1 change  3 days ago" in view
    assert "Alarm: The disk is full." in view
    assert "kept until old\\u001b[2J\\n is back" in view and "\x1b" not in view
    assert problems(status) == ["The disk is full."]
