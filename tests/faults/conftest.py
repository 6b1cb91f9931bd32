import pytest


@pytest.fixture
def apart(cluster, pair):
    """Two devices that share `common`, and then cannot reach each other."""
    pair[0].call("put", doc="common", value={"kept": True})
    cluster.settle()
    cluster.partition([pair[0]])
    return pair
