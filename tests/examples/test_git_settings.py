import os
import signal
import subprocess
import sysconfig

from crdtd.testing import eventually
from tests.examples.desktop import EXAMPLES

NEEDS = ["git"]
SCRIPT = EXAMPLES / "git-settings.sh"


def environment(daemon):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    return daemon.env | {"PATH": path, "GIT_CONFIG_GLOBAL": str(daemon.home / "gitconfig")}


def run(daemon, *command):
    options = {"env": environment(daemon), "capture_output": True, "text": True}
    return subprocess.run(command, **options, timeout=60)


def test_a_listed_setting_follows_to_the_other_machine(devices):
    laptop, desktop = devices
    name = "-A $(name) 'quoted'"
    follower = subprocess.Popen([SCRIPT, "follow"], env=environment(desktop), process_group=0)
    try:
        laptop.client().put("settings/git", {"alias.st": "!true"})
        assert run(laptop, SCRIPT, "set", "user.name", name).returncode == 0
        assert run(laptop, SCRIPT, "set", "core.editor", "ed").returncode == 2
        listing = "git", "config", "--global", "--list"
        eventually(lambda: {run(d, *listing).stdout for d in devices} == {f"user.name={name}\n"})
    finally:
        os.killpg(follower.pid, signal.SIGTERM)
        follower.wait()
