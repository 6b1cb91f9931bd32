import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs/guide.md"
APP, *PROGRAMS, APP_TEST = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)


def test_the_app_is_short_and_passes_its_test(cluster, tmp_path, monkeypatch):
    assert len(APP.splitlines()) <= 30
    (tmp_path / "shopping.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    exec(APP_TEST + "test_lists_changed_apart_merge(cluster)", {"cluster": cluster})


def test_the_app_shows_another_devices_edits(devices):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", APP], env=devices[0].env, **options) as app:
        assert app.stdout.readline() == "[]\n"
        devices[1].cli("push", "shopping", "/items", "milk")
        assert app.stdout.readline() == "[(1, 'milk')]\n"
    assert app.returncode == 0


@pytest.mark.parametrize("program", PROGRAMS, ids=["buffer", "loop", "conflicts"])
def test_a_program_prints_what_its_comments_say(devices, program):
    command = [sys.executable, "-c", program]
    shown = subprocess.check_output(command, env=devices[0].env, text=True, timeout=60)
    assert list(dict.fromkeys(shown.splitlines())) == re.findall(r"print\(.*\)  # (.*)", program)
