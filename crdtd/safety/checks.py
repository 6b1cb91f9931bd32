"""Reads a whole store, and raises `Damaged` at the first thing that is not as it was written."""

from pathlib import Path
from typing import NamedTuple

from crdtd.store.database import Damaged, Database
from crdtd.store.landmarks import Landmarks
from crdtd.store.log import Entry, Log
from crdtd.store.pages import Pages

_INDEXED = """SELECT (SELECT count(*) FROM log INDEXED BY log_by_doc WHERE doc = ?1 AND number = ?2)
    * (SELECT count(*) FROM log INDEXED BY log_by_dot WHERE replica = ?3 AND last = ?4
        AND number = ?2)"""


class Checked(NamedTuple):
    pages: int
    records: int


def is_present(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def check_present(path: Path) -> None:
    if not is_present(path):
        raise Damaged("its file is missing or empty")


def check(database: Database, *, structure: bool) -> Checked:
    """Nothing may be trimmed or swept meanwhile. Checking the `structure` holds up all else."""
    if not database.is_in_place():
        raise database.damaged("its file was deleted, emptied or replaced")
    database.all("PRAGMA shrink_memory")  # the disk is what counts, not SQLite's cache
    database.check_tables()
    Landmarks(database).within({})
    checked = Checked(_check_pages(database), _check_log(database))
    if structure and database.one("PRAGMA integrity_check(1)") != "ok":
        raise database.damaged("SQLite's own structures are corrupt")
    return checked


def _check_pages(database: Database) -> int:
    pages = Pages(database)
    roots = [snapshot.root for snapshot in Log(database).snapshots()]
    digests = pages.reachable(roots) | pages.hashes()
    for digest in digests:
        if type(digest) is not bytes:
            raise database.damaged("a page's name is corrupt")
        pages.checked(digest)
    return len(digests)


def _check_log(database: Database) -> int:
    log = Log(database)
    first, last = log.first_number() or 1, log.last_number()
    expected = first
    for entry in log.entries(first - 1, last):
        if entry.number != expected:
            break
        _check_indexed(database, entry)
        expected += 1
    if expected != last + 1:
        raise database.damaged(f"record {expected} of the log is missing")
    return expected - first


def _check_indexed(database: Database, entry: Entry) -> None:
    if not database.one(_INDEXED, entry.doc, entry.number, entry.replica, entry.last):
        raise database.damaged(f"an index lacks record {entry.number} of the log")
