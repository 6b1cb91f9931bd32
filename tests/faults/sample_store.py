"""Writes a small store that holds every type, for later releases to open.

python -m tests.faults.sample_store FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

from crdtd.testing import Cluster
from tests.faults.stores import store_of

TYPED = {
    "map": {"nested": {"deep": [1]}},
    "rw-map": {"a": 1},
    "list": [1, "two", {"three": 3}],
    "text": "héllo 😀",
    "counter": 5,
    "g-counter": 2,
    "lww": "last",
    "bytes": "AAE=",
    **{name: [1, "x"] for name in ("set", "rw-set", "g-set", "2p-set", "lww-set")},
}
EDITS = [
    {"op": "splice", "path": "/text", "at": 1, "delete": 1, "insert": "e"},
    {"op": "move", "from": "/list/2", "path": "/list/0"},
    {"op": "remove", "path": "/map/nested"},
    {"op": "remove", "path": "/rw-map/a"},
    {"op": "incr", "path": "/counter", "by": -7},
    {"op": "incr", "path": "/g-counter"},
    *(
        {"op": "exclude", "path": f"/{s}", "value": 1}
        for s in ("set", "rw-set", "2p-set", "lww-set")
    ),
]
DOCUMENTS = ["types", "scalars", "several pages"]


def fill(daemon):
    ops = [{"op": "ensure", "path": f"/{t}", "type": t, "value": v} for t, v in TYPED.items()]
    daemon.call("apply", doc="types", ops=ops)
    daemon.call("put", doc="scalars", value=[None, True, 1, 1.0, -0.0, 2**70, 1.1e24, ""])
    daemon.call("put", doc="several pages", value={str(n): n for n in range(600)})
    daemon.call("put", doc="deleted", value={"gone": True})
    daemon.call("delete", doc="deleted")
    daemon.call("status")  # folds all that into pages, and leaves what follows in the log
    daemon.client(name="sample").apply("types", EDITS)


def describe(daemon):
    documents = {}
    for entry in daemon.call("list")["docs"]:
        got = daemon.call("get", doc=entry["doc"], types=True)
        documents[entry["doc"]] = {"value": got["value"], "types": got["types"]}
    conflicts = daemon.call("status")["spaces"][0]["conflicts"]
    return json.dumps({"documents": documents, "conflicts": conflicts}, sort_keys=True)


def write(folder):
    """Leave `store.db`, `backup` and what both must read as, `expected.json`."""
    folder.mkdir(parents=True, exist_ok=True)
    with Cluster() as cluster:
        daemon = cluster.start("sample")
        fill(daemon)
        base = daemon.call("get", doc="types")["version"]
        for value in ("ours", "theirs"):
            daemon.call("put", doc="types", path="/conflict", value=value, base=base)
        (folder / "expected.json").write_text(describe(daemon))
        daemon.cli("backup", folder / "backup")
        daemon.call("put", doc="deleted", value=1)
        daemon.call("delete", doc="deleted")
        daemon.stop()
        shutil.copyfile(store_of(daemon), folder / "store.db")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
