import pytest


@pytest.fixture
def cluster(crdtd_cluster):
    """No test here may make a daemon stumble, even where it recovers."""
    yield crdtd_cluster
    for daemon in crdtd_cluster.daemons:
        assert "Traceback" not in daemon.log


@pytest.fixture
def daemon(cluster):
    return cluster.start("a")


@pytest.fixture
def pair(cluster):
    return cluster.paired(["a", "b"])


@pytest.fixture
def strangers(cluster):
    return cluster.start("a"), cluster.start("b")
