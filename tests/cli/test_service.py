import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crdtd.cli import units
from crdtd.errors import Invalid

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")

# It has no XDG_RUNTIME_DIR, like a cron job. The namespace has no network but loopback.
SESSION = """
crdtd() { "$PYTHON" -m crdtd "$@"; }
control() { XDG_RUNTIME_DIR=/run/user/65534 systemctl --user "$@"; }
show() { control show --value --property "$1" crdtd.service; }

crdtd service install
echo "status line: $(show StatusText)"
crdtd incr d /n

control stop crdtd.service
crdtd incr d /n
echo "activated: $(show ActiveState)"

kill -KILL "$(show MainPID)"
until [ "$(show NRestarts) $(show SubState)" = "1 running" ]; do sleep 0.1; done
first=$(show WatchdogTimestampMonotonic)
until [ "$(show WatchdogTimestampMonotonic)" != "$first" ]; do sleep 0.1; done
echo "restarts: $(show NRestarts)"

crdtd service install > /dev/null
echo "count: $(crdtd get d /n)"
crdtd service uninstall
crdtd status 2>&1 || true
"""


@pytest.fixture
def in_user_session(tmp_path):
    """Runs a shell script under a real user manager, and returns what it prints."""
    mounts = map(str.split, Path("/proc/mounts").read_text().splitlines())
    root = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    if os.geteuid() or not root or not os.access(root, os.W_OK):
        pytest.skip("needs root and a writable cgroup2 hierarchy")
    cgroup = root / f"crdtd-test-{os.getpid()}"
    cgroup.mkdir()

    def run(script, **variables):
        command = ["sh", Path(__file__).with_name("user_manager.sh"), cgroup, "sh", "-ec", script]
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | variables
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=180)

    try:
        if (probe := run("true")).returncode:
            pytest.skip(f"cannot start a user manager: {probe.stderr}")
        yield run
    finally:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


@needs_systemd
def test_the_service_under_a_real_user_manager(in_user_session, tmp_path):
    awkward = tmp_path / "my $env 100%"
    awkward.symlink_to(sys.prefix)
    python = awkward / Path(sys.executable).relative_to(sys.prefix)
    folder = tmp_path / ".config/systemd/user"
    log = tmp_path / "log"
    (folder / "crdtd.service.d").mkdir(parents=True)
    (folder / "crdtd.service.d/test.conf").write_text(
        f"[Service]\nWatchdogSec=6\nStandardOutput=append:{log}\n"
    )

    done = in_user_session(SESSION, PYTHON=str(python))

    assert done.returncode == 0, (done.stdout, done.stderr, log.exists() and log.read_text())
    assert "loginctl enable-linger" in done.stdout
    assert "status line: \n" not in done.stdout
    for expected in ("activated: active", "restarts: 1", "count: 2", "No daemon is listening"):
        assert expected in done.stdout
    assert not list(folder.rglob("crdtd.s*t")) + list(folder.rglob("crdtd.service"))
    assert list((tmp_path / ".local/share/crdtd/spaces").glob("*.db"))


@needs_systemd
def test_the_system_unit_is_valid_and_well_confined(tmp_path, monkeypatch):
    monkeypatch.setattr(units, "_HIDDEN_FROM_SYSTEM_UNIT", ())
    for path, text in units.render(system=True).items():
        (tmp_path / path.name).write_text(text)
    files = [tmp_path / name for name in units.NAMES]
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *files], check=True)
    score = ["systemd-analyze", "security", "--offline=true", "--threshold=20", files[1]]
    subprocess.run(score, check=True)


def test_the_system_unit_refuses_a_program_that_it_could_not_see(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/home/user/venv/bin/python")
    with pytest.raises(Invalid, match="/opt/crdtd"):
        units.render(system=True)


def test_user_units_follow_a_moved_home_and_refuse_one_that_would_inject(monkeypatch):
    monkeypatch.delenv("CRDTD_SOCKET", raising=False)
    monkeypatch.setenv("CRDTD_HOME", "/data/100% mine")
    socket, service = units.render(system=False).values()
    assert "\nListenStream=/data/100%% mine/crdtd.sock\n" in socket
    assert '\nEnvironment="CRDTD_HOME=/data/100%% mine"\n' in service
    monkeypatch.setenv("CRDTD_HOME", "/data\nExecStartPre=/bin/false")
    with pytest.raises(Invalid, match="cannot hold"):
        units.render(system=False)
