import pytest

from crdtd.testing import Daemon


@pytest.fixture(scope="module")
def shared():
    """One daemon for the tests of a module that neither stop it nor share documents."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def doc(request):
    return request.node.name
