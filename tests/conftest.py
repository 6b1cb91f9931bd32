import os
from pathlib import Path

import pytest

from crdtd.testing.fixtures import crdtd_cluster, crdtd_daemon, crdtd_pair  # noqa: F401

# Hundreds of daemons and commands start, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def cluster(request):
    return request.getfixturevalue("crdtd_cluster")


@pytest.fixture
def daemon(request):
    return request.getfixturevalue("crdtd_daemon")


@pytest.fixture
def pair(request):
    return request.getfixturevalue("crdtd_pair")


@pytest.fixture(scope="session")
def public_data():
    """The folder of third-party documents, traces and test suites."""
    folder = os.environ.get("CRDTD_TEST_DATA")
    if not folder:
        pytest.skip("CRDTD_TEST_DATA does not name a folder of public test data")
    return Path(folder)
