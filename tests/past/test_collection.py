import contextlib
import re
import time

import pytest

from crdtd.errors import StaleBase
from crdtd.lattice import encoding
from crdtd.testing import eventually

SETS = "rw-set", "2p-set", "lww-set"
ZSTD_MAGIC = re.escape(b"\x28\xb5\x2f\xfd")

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


def decoded_store(daemon):
    """Every byte of a running daemon's stores, and all that can be decompressed from them."""
    raw = b"".join(path.read_bytes() for path in daemon.home.glob("**/spaces/*"))
    found = [raw]
    for frame in re.finditer(ZSTD_MAGIC, raw):
        with contextlib.suppress(encoding.zstd.ZstdError):
            found.append(encoding.zstd.ZstdDecompressor().decompress(raw[frame.start() :]))
    return b"".join(found)


def test_a_space_without_history_keeps_no_deleted_value(cluster):
    a, b = cluster.start("a", base_window="1s"), cluster.start("b", base_window="1s")
    a.call("space.create", name="private", history=False)
    a.pair(b, space="private")
    client = a.client()
    client.put("private:deleted", {"nested": ["SECRET-document" * 9]})
    client.put("private:doc", {"key": "SECRET-key", "list": ["SECRET-item", {"k": "SECRET-seed"}]})
    ops = [
        {"op": "splice", "path": "/text", "at": 0, "insert": "SECRET-text, KEPT-text"},
        {"op": "include", "path": "/set", "value": "SECRET-element"},
        *({"op": "add", "path": f"/{kind}", "type": kind, "value": ["SECRET"]} for kind in SETS),
        {"op": "move", "from": "/list/0", "path": "/list/1"},
    ]
    pipeline(client, "private:doc", ops)
    cluster.settle(a, b, space="private")
    assert all(b"SECRET" in decoded_store(daemon) for daemon in (a, b))
    base = client.read("private:doc")["version"]
    b.client().put("private:doc", "new", path="/key")
    cluster.settle(a, b, space="private")
    client.delete("private:deleted")
    ops = [
        {"op": "splice", "path": "/text", "at": 0, "delete": 13},
        {"op": "exclude", "path": "/set", "value": "SECRET-element"},
        *({"op": "exclude", "path": f"/{kind}", "value": "SECRET"} for kind in SETS),
        {"op": "replace", "path": "/list/1", "value": "new"},
        {"op": "replace", "path": "/list/0/k", "value": "new"},
    ]
    with contextlib.suppress(StaleBase):  # a stale view must not keep old pages either
        client.apply("private:doc", [{"op": "add", "path": "/n", "value": 1}], base=base)
    pipeline(client, "private:doc", ops)
    for daemon in a, b:
        eventually(lambda d=daemon: b"SECRET" not in decoded_store(d), "the secrets to go")
        assert b"KEPT-text" in decoded_store(daemon)

    def activity():
        files = [path.stat().st_mtime_ns for d in (a, b) for path in d.home.glob("**/spaces/*")]
        time.sleep(3)  # several base windows
        return files

    eventually(lambda: activity() == activity(), "the stores to be left alone")
