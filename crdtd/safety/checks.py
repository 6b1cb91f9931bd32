"""Reads a whole store, and raises `Damaged` at the first thing that is not as it was written."""

import math
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from crdtd.errors import StorageError
from crdtd.safety import wal
from crdtd.store import witness
from crdtd.store.database import FORMAT, Damaged, Database, ReadOnlyDatabase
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


def check_unopened(path: Path) -> None:
    """Find what opening a store would paper over."""
    if not is_present(path):
        raise Damaged("its file is missing or empty")
    try:
        log = Path(f"{path}-wal")
        committed = math.inf if wal.is_broken(log) else witness.read(path)
        if (committed or log.is_file()) and _lacks_commits(path, committed):
            raise Damaged("its write-ahead log has lost commits")
    except OSError as error:
        raise StorageError(
            f"Cannot read {path}: {error.strerror}. Check the disk and the files' owner."
        ) from error


def _lacks_commits(path: Path, committed: float) -> bool:
    """Refuses a newer format, since opening it to write would fold its write-ahead log in."""
    # Given an empty index that it may not write, SQLite builds one in memory: the disk may be full.
    (index := Path(f"{path}-shm")).touch(0o600)
    # That never succeeds for a log without frames, so SQLite is then told to pass it over.
    options = "readonly_shm=1" if wal.has_frames(Path(f"{path}-wal")) else "immutable=1"
    try:
        with closing(ReadOnlyDatabase(path, options)) as database:
            is_ours = database.checked_format() <= FORMAT
            return is_ours and committed > 0 and Log(database).latest_state() < committed
    finally:
        index.unlink(missing_ok=True)


def check(database: Database) -> Checked:
    """Nothing may be trimmed or swept in it meanwhile."""
    database.check_tables()
    Landmarks(database).within({})
    checked = Checked(_check_pages(database), _check_log(database))
    if database.one("PRAGMA integrity_check(1)") != "ok":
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
