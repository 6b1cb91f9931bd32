"""Looking at a daemon's store, and harming it."""

import sqlite3
from contextlib import closing

from crdtd.errors import CrdtdError
from crdtd.store.page import Page
from crdtd.testing.daemon import eventually


def store_of(daemon):
    (path,) = (p for p in (daemon.home / "spaces").glob("*.db") if p.name.count(".") == 1)
    return path


def wrecks_of(daemon):
    return sorted((daemon.home / "spaces").glob("*.damaged-*.db"))


def query(path, sql, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql, parameters).fetchall()


def flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x10]))


def flip_within(path, needle):
    """Change one byte of each copy of some stored bytes."""
    data, start = path.read_bytes(), 0
    assert needle in data
    while (start := data.find(needle, start) + 1) > 0:
        flip(path, start + len(needle) // 2 - 1)


def leaves_with(path, key):
    """Return bytes from each leaf that has a key. A page may be split over several of SQLite's."""
    rows = query(path, "SELECT hash, data FROM pages")
    pages = ((Page.decode(digest, data), data) for digest, data in rows)
    wanted = [data for page, data in pages if not page.level and key in page.keys]
    others, stored = b"".join(data for _, data in rows if data not in wanted), path.read_bytes()
    parts = ((data[at : at + 24] for at in range(len(data) - 24)) for data in wanted)
    return [next(p for p in some if p in stored and p not in others) for some in parts]


def alarms(daemon):
    return " ".join(alarm["message"] for alarm in daemon.call("status")["alarms"])


def everything(daemon, space="personal"):
    listing = daemon.call("list", space=space, path="")
    return {entry["doc"]: entry["value"] for entry in listing["docs"]}


def patiently(request):
    """Repeat a request while its space is being rebuilt."""

    def attempt():
        try:
            return [request()]
        except CrdtdError:
            return None

    return eventually(attempt, "a request to succeed")[0]


def until_holds(daemon, expected):
    eventually(lambda: patiently(lambda: everything(daemon)) == expected, "the documents")


def incr(daemon, doc="count", by=1):
    daemon.call("apply", doc=doc, ops=[{"op": "incr", "path": "/n", "by": by}])


def keys(count, prefix="k"):
    return {f"{prefix}{n:06}": n for n in range(count)}
