"""The SQLite file. One connection serves every thread, and a transaction is on disk when it ends."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crdtd.errors import StorageError

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"crdt")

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
CREATE TABLE floor (replica INTEGER PRIMARY KEY, counter INTEGER NOT NULL);
CREATE TABLE epochs (first INTEGER PRIMARY KEY, tag TEXT NOT NULL);
CREATE TABLE clients (name TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE progress (name TEXT PRIMARY KEY, number INTEGER NOT NULL) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Damaged(StorageError):
    """Stored bytes are not the ones that were written."""

    def __init__(self, what: str) -> None:
        super().__init__(f"The store is damaged: {what}. Run `crdtd verify` for what to do.")
        self.what = what

    def __reduce__(self) -> tuple[type["Damaged"], tuple[str]]:
        return Damaged, (self.what,)


class Database:
    def __init__(self, path: Path | None) -> None:
        """Open or create a store. Without a path it lives in memory."""
        self.path = path
        self._lock = threading.RLock()
        if path and not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with self._translating():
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
        version = self.one("PRAGMA user_version")
        if version > FORMAT and self.one("PRAGMA application_id") == APPLICATION_ID:
            raise StorageError(
                f"{self.path} has format {version}, and this crdtd reads up to {FORMAT}. "
                "Upgrade crdtd; the file was left as it is."
            )
        if version == 0:
            self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        elif version != FORMAT:
            raise Damaged("its header is not crdtd's")
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        )
        if version == 0:
            self._connection.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def all(self, sql: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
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
        self.all("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> StorageError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return Damaged(str(error))
        if code == sqlite3.SQLITE_FULL:
            return StorageError(
                f"The disk that holds {self.path} is full, so nothing was written. "
                "Free some space; crdtd then carries on by itself."
            )
        return StorageError(
            f"Cannot use {self.path}: {error}. Check the disk's free space and the file's owner."
        )
