import os
import subprocess
import sys
from pathlib import Path

import pytest


def in_namespace(flags, *arguments):
    if subprocess.run(["unshare", flags, "true"]).returncode:
        pytest.skip("mount namespaces are not available")
    command = ["unshare", flags, sys.executable, "-m", "tests.faults.disks", *map(str, arguments)]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)


def test_a_full_disk(tmp_path):
    in_namespace("-rm", "full_disk", tmp_path)


def test_an_import_and_a_deleted_store_on_a_full_disk(tmp_path):
    in_namespace("-rm", "full_disk_and_more", tmp_path)


@pytest.mark.skipif(
    not os.access("/dev/loop-control", os.W_OK), reason="loop devices need real root"
)
@pytest.mark.parametrize("count", [2, pytest.param(50, marks=pytest.mark.soak)])
def test_power_cuts(tmp_path, count):
    in_namespace("-m", "power_cuts", tmp_path, count)
