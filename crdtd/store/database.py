"""The SQLite file. All threads share one connection, and a transaction is on disk when it ends."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from crdtd.errors import StorageError
from crdtd.store.witness import Witness

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"crdt")
_SIGNS_OF_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT
# A short log is soon overwritten in place, which syncs faster than a file that grows.
_SHORT_WAL_PAGES = 128
_LONG_WAL_PAGES = 1024
_ROOM_BYTES = 1 << 20

# Pages have hashes and the log has checksums. Each row of these small tables holds itself twice.
_COPIED = {
    "floor": "replica || ' ' || counter",
    "epochs": "first || ' ' || tag",
    "clients": "name || ' ' || seq",
    "progress": "name || ' ' || number",
}


def _copy(table: str) -> str:
    return f"copy TEXT AS ({_COPIED[table]}) STORED"


_LAYOUT = "SELECT name, sql FROM sqlite_schema ORDER BY name"
_SCHEMA = f"""
BEGIN;
CREATE TABLE pages (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE log (
    number INTEGER PRIMARY KEY, time REAL NOT NULL, doc TEXT NOT NULL,
    replica INTEGER NOT NULL, previous INTEGER NOT NULL, last INTEGER NOT NULL,
    client TEXT NOT NULL, basis INTEGER NOT NULL,
    delta BLOB NOT NULL, requests BLOB NOT NULL, checksum INTEGER NOT NULL
);
CREATE INDEX log_by_doc ON log (doc);
CREATE INDEX log_by_dot ON log (replica, last);
CREATE TABLE snapshots (
    number INTEGER PRIMARY KEY, since INTEGER NOT NULL, time REAL NOT NULL,
    root BLOB NOT NULL, context BLOB NOT NULL, checksum INTEGER NOT NULL
);
CREATE TABLE landmarks (
    replica INTEGER NOT NULL, at INTEGER NOT NULL, gap INTEGER NOT NULL,
    digest INTEGER NOT NULL, tag INTEGER NOT NULL, checksum INTEGER NOT NULL, UNIQUE (replica, at)
);
CREATE TABLE floor (replica INTEGER PRIMARY KEY, counter INTEGER NOT NULL, {_copy("floor")});
CREATE TABLE epochs (first INTEGER PRIMARY KEY, tag TEXT NOT NULL, {_copy("epochs")});
CREATE TABLE clients (name TEXT PRIMARY KEY, seq INTEGER NOT NULL, {_copy("clients")});
CREATE TABLE substitutes (doc TEXT, number INTEGER, data BLOB NOT NULL, PRIMARY KEY (doc, number));
CREATE TABLE progress (name TEXT PRIMARY KEY, number INTEGER NOT NULL, {_copy("progress")});
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
with closing(sqlite3.connect(":memory:")) as _fresh:
    _EXPECTED_LAYOUT = _fresh.executescript(_SCHEMA).execute(_LAYOUT).fetchall()


class Damaged(StorageError):
    """Stored bytes are not the ones that were written."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The store is damaged: {what}. crdtd keeps the file and rebuilds it; "
            "`crdtd status` says if it needs help."
        )
        self.what = what

    def __reduce__(self) -> tuple[type["Damaged"], tuple[str]]:
        return Damaged, (self.what,)


class DiskFull(StorageError):
    """The disk had no room for a write."""


class TooNew(StorageError):
    """A later release wrote the store."""


class Database:
    def __init__(self, path: Path | None) -> None:
        """Open or create a store. Without a path it lives in memory."""
        self.path = path
        self.damage: Damaged | None = None
        """The first damage found. From then on nothing is written."""
        self.on_damage: Callable[[], None] = lambda: None
        """Called once, in whichever thread finds it."""
        self.is_rescued = False
        """Its file was displaced, and all that could be read has been copied."""
        self._lock = threading.RLock()
        self._freezing = threading.Lock()
        self._inodes: dict[bytes, int] = {}
        self.witness = Witness(path)
        self._connect(path)

    def _connect(self, path: Path | None) -> None:
        with self._translating():
            if path and not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = sqlite3.connect(
                path or ":memory:", isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def _prepare(self) -> None:
        # Exclusive locking keeps the WAL index in memory, so a full disk can still be read.
        self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = self.checked_format()
        if version == 0 and not self.all(_LAYOUT):
            self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        elif version != FORMAT:
            raise self.damaged("its header is not crdtd's")
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        )
        self.all(f"PRAGMA wal_autocheckpoint = {_SHORT_WAL_PAGES}")
        if version == 0:
            self._connection.executescript(_SCHEMA)
        self.check_tables()
        with suppress(sqlite3.OperationalError):  # on a full disk
            # What a crash tore would stay beyond the log's end, and could pass for damage later.
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if file := self.one("SELECT CAST(file AS BLOB) FROM pragma_database_list"):
            self._inodes = {name: os.stat(name).st_ino for name in (file, file + b"-wal")}

    def checked_format(self) -> int:
        version: int = self.one("PRAGMA user_version")
        if FORMAT < version < 256 and self.one("PRAGMA application_id") == APPLICATION_ID:
            raise TooNew(
                f"{self.path} has format {version}, and this crdtd reads up to {FORMAT}. "
                "Upgrade crdtd; the file was left as it is."
            )
        return version

    def damaged(self, what: str) -> Damaged:
        """Note damage, and return the error to raise."""
        error = Damaged(what)
        if self.damage is None:
            self.damage = error
            self.on_damage()
        return error

    def check_tables(self) -> None:
        """Check the layout and the small tables."""
        if self.all(_LAYOUT) != _EXPECTED_LAYOUT:
            raise self.damaged("its tables are not crdtd's")
        for table, row in _COPIED.items():
            if self.one(f"SELECT count(*) FROM {table} WHERE copy IS NOT {row}"):
                raise self.damaged(f"a row of the table `{table}` is corrupt")

    def intact_clients(self) -> list[tuple[str, int]]:
        return self.all(f"SELECT name, seq FROM clients WHERE copy IS {_COPIED['clients']}")

    def is_in_place(self) -> bool:
        """SQLite would go on writing to a deleted or emptied file, and lose it all at the end."""
        for name, inode in self._inodes.items():
            try:
                found = os.stat(name)
            except FileNotFoundError:
                return False
            if found.st_ino != inode or not (found.st_size or name.endswith(b"-wal")):
                return False
        return True

    def has_room(self) -> bool:
        with suppress(OSError):
            return bool(self.path and shutil.disk_usage(self.path).free >= _ROOM_BYTES)
        return False

    @contextmanager
    def frozen(self) -> Iterator["Database"]:
        """Yield the store as it is now, to read while others go on; on a full disk, itself.

        Writes stay in the write-ahead log for so long, and the file itself is read.
        """
        if not self.is_in_place():
            raise self.damaged("its file was deleted, emptied or replaced")
        with self._freezing, self._without_checkpoints():
            try:
                with self._file_alone() as view:
                    yield view
            except Damaged as damage:
                if not self.damage:
                    self.all("SELECT 1")  # fails if we were closed, which changes the file
                raise self.damaged(damage.what) from damage

    def _file_alone(self) -> AbstractContextManager["Database"]:
        try:
            self.all("PRAGMA wal_checkpoint")
        except DiskFull:
            self.all("PRAGMA shrink_memory")  # the disk is what counts, not SQLite's cache
            return nullcontext(self)
        return closing(ReadOnlyDatabase(self.path, "immutable=1"))

    @contextmanager
    def _without_checkpoints(self) -> Iterator[None]:
        self.all("PRAGMA wal_autocheckpoint = 0")
        try:
            yield
        finally:
            with suppress(StorageError):  # news of damage may have closed it
                self.all(f"PRAGMA wal_autocheckpoint = {_SHORT_WAL_PAGES}")

    def expect_bulk(self, expected: bool = True) -> None:
        """While data pours in, copy the write-ahead log into the file less often."""
        with self._lock:
            if self.one("PRAGMA wal_autocheckpoint"):  # else it is `frozen`
                pages = _LONG_WAL_PAGES if expected else _SHORT_WAL_PAGES
                self.all(f"PRAGMA wal_autocheckpoint = {pages}")

    def copy_to(self, path: Path) -> None:
        """Copy what this connection can still read, even if its file is gone."""
        with self._lock, self._translating(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            was_open = bool(self._inodes)
            self.witness.close(checkpointed=was_open and not os.path.exists(f"{self.path}-wal"))

    def all(self, sql: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._explain(error) from error

    def one(self, sql: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None."""
        rows = self.all(sql, *parameters)
        return rows[0][0] if rows else None

    def many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Run a statement for each row, inside `transaction`."""
        if rows:
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._translating():
            if self.damage:
                raise Damaged(self.damage.what)
            if not self.is_in_place():
                raise self.damaged("its file was deleted, emptied or replaced")
            self._connection.execute("BEGIN")
            try:
                yield
                self._connection.execute("COMMIT")
            finally:
                # SQLite has already rolled back after some errors, such as a full disk.
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")

    def size(self) -> int:
        used = self.one("PRAGMA page_count") - self.one("PRAGMA freelist_count")
        return int(used * self.one("PRAGMA page_size"))

    def shrink(self) -> None:
        """Give free space back, and leave no old content in the write-ahead log."""
        with self._translating():
            while self.one("PRAGMA freelist_count"):
                with self._lock:
                    self._connection.executescript("PRAGMA incremental_vacuum(1000)")
        with self._freezing:
            self.all("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError, OSError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> StorageError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        # The messages of these two quote what was read, which may be a document's.
        if isinstance(error, UnicodeDecodeError) or str(error).startswith("Could not decode"):
            return self.damaged("it holds text that is not UTF-8")
        if code in _SIGNS_OF_DAMAGE or str(error) == "unsupported file format":
            return self.damaged(f"SQLite reports {str(error)[:100]!r}")
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_IOERR_READ:
            return self.damaged("the disk cannot read part of it")
        if code == sqlite3.SQLITE_READONLY and self.path and os.access(self.path, os.W_OK):
            return self.damaged("its header forbids writing")
        if code == sqlite3.SQLITE_FULL:
            return DiskFull(
                f"The disk that holds {self.path} is full, so nothing was written. "
                "Free some space; crdtd then carries on by itself."
            )
        return StorageError(
            f"Cannot use {self.path}: {error}. Check the disk's free space and the file's owner."
        )


class ReadOnlyDatabase(Database):
    """Changes nothing, not even by a checkpoint. `options` are those of SQLite's URIs."""

    def __init__(self, path: Path | None, options: str = "") -> None:
        self._options = options
        super().__init__(path)

    def _connect(self, path: Path | None) -> None:
        assert path
        with self._translating():
            uri = f"{path.absolute().as_uri()}?mode=ro&{self._options}"
            self._connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
