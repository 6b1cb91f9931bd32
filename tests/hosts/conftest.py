import pytest

from tests.hosts.lan import Lan, NoNamespaces


@pytest.fixture
def lan():
    try:
        network = Lan()
    except NoNamespaces as error:
        pytest.skip(f"needs user namespaces, ip and nft: {error}")
    with network:
        yield network
        for host in network.daemons:
            if host.process:
                print(f"--- log of {host.name}\n{host.log}")
                assert "Traceback" not in host.log
