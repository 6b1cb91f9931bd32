import pytest

from crdtd.testing import Cluster


@pytest.fixture(scope="module")
def two():
    """Two paired daemons for the tests of a module, which each use documents of their own."""
    with Cluster() as cluster:
        cluster.paired(["laptop", "desktop"])
        yield cluster


@pytest.fixture
def devices(two):
    yield two.daemons
    for daemon in two.daemons:
        daemon.thaw()
        daemon.start()
    two.heal()


@pytest.fixture
def doc(request):
    return request.node.name
