"""The pytest plugin. Installing crdtd makes these fixtures available to any project's tests."""

from collections.abc import Iterator

import pytest

from crdtd.testing import Cluster, Daemon


@pytest.fixture
def crdtd_cluster() -> Iterator[Cluster]:
    """An empty cluster, whose daemons are removed after the test."""
    with Cluster() as cluster:
        yield cluster
        for daemon in cluster.daemons:
            print(f"--- log of {daemon.name}\n{daemon.log}")  # pytest shows it after a failure


@pytest.fixture
def crdtd_daemon(crdtd_cluster: Cluster) -> Daemon:
    """One running daemon."""
    return crdtd_cluster.start()


@pytest.fixture
def crdtd_pair(crdtd_cluster: Cluster) -> list[Daemon]:
    """Two running daemons that share the space `personal`."""
    return crdtd_cluster.paired(2)
