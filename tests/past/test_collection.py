import pytest

from crdtd.testing import eventually

FORGETFUL = {"history": "0s", "base_window": "1s"}


@pytest.fixture
def writers(cluster):
    return cluster.paired(["a", "b"], **FORGETFUL)


def disk_bytes(daemon):
    return sum(path.stat().st_size for path in daemon.home.glob("**/spaces/*.db*"))


def pipeline(client, doc, ops):
    for reply in [client.pipeline.apply(doc, [op]) for op in ops]:
        reply.result()


def download(cluster, daemon):
    """What a new member receives, pairing and roster included."""
    newcomer = cluster.start()
    daemon.pair(newcomer, role="reader")
    cluster.settle(daemon, newcomer)
    return sum(peer["bytes_received"] for peer in newcomer.call("status")["peers"])


def test_a_deleted_document_waits_for_an_absent_writer_and_then_frees_its_space(cluster, writers):
    a, b = writers
    client = a.client()
    client.put("big", {f"{n * 2654435761:x}": f"{n**7:x}" for n in range(20_000)})
    cluster.settle()
    b.stop()
    client.delete("big")
    eventually(lambda: a.call("status")["spaces"][0]["holding_collection"] == ["b"])
    assert disk_bytes(a) > 300_000
    b.start()
    eventually(lambda: max(map(disk_bytes, writers)) < 100_000, "the files to shrink")
    assert a.call("status")["spaces"][0]["holding_collection"] == []
    assert download(cluster, a) < 10_000
