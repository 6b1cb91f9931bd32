"""crdtd installs from a wheel and from a git URL, and works away from the checkout.

These tests download the dependencies, so they are left to `make soak`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

APP_TEST = """
def test_an_app(crdtd_pair):
    first, second = crdtd_pair
    first.cli("set", "settings", "/theme", "dark")
    first.cli("wait")
    assert second.client().get("settings") == {"theme": "dark"}
"""


@pytest.mark.soak
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves_an_apps_tests_and_writes_its_units(tmp_path, source):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST", "CRDTD"))}
    env["XDG_CONFIG_HOME"] = str(tmp_path / "config")

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True, timeout=600)

    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv")
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", ROOT)
        [package] = tmp_path.glob("*.whl")
    run(programs / "pip", "install", package, "pytest")

    (tmp_path / "test_app.py").write_text(APP_TEST)
    assert "1 passed" in run(programs / "pytest", "test_app.py")
    written = json.loads(run(programs / "crdtd", "service", "install", "--no-start", "--json"))
    assert f'ExecStart="{programs}/python' in Path(written["files"][1]).read_text()
