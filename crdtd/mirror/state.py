"""What was last mirrored, in one SQLite file for each mirror."""

import os
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from crdtd.errors import Invalid, StorageError
from crdtd.mirror.files import digest
from crdtd.mirror.formats.json_layout import canonical

FORMAT_VERSION = 1
MAX_SNAPSHOTS = 16
RECENT_SNAPSHOTS = 8  # an editor most likely holds one of these, however briefly each lasted

_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS contents (name TEXT, key TEXT, value BLOB, PRIMARY KEY (name, key));
    PRAGMA user_version = {FORMAT_VERSION};
"""


class Content:
    """A value with a key, by which it is compared and stored."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.encoded = canonical(value)
        self.key = digest(self.encoded)


class Snapshot(msgspec.Struct):
    """A value that the file has held."""

    key: str
    # A base at which the document, with our own later writes, is this value. None if there is none.
    version: str | None
    since: float = msgspec.field(default_factory=time.time)
    after_gap: bool = False  # an editor may hold an earlier content that is not kept
    partial: bool = False  # it lacks the text that has been deleted since


class Arrival(msgspec.Struct):
    """The last edits from elsewhere before the last save. A second editor may lack them."""

    before: list[Snapshot]
    after: Snapshot
    until: float


class Record(msgspec.Struct):
    digest: str  # of the file as last read or written
    # The last save and what we wrote since, oldest first: whatever an editor may have loaded.
    snapshots: list[Snapshot]
    arrival: Arrival | None = None
    before_save: Snapshot | None = None  # with an arrival, what the last save was made from
    was_stale: bool = False  # the last save was, so the contents that it lacked are a gap
    writing: str | None = None  # the digest of the last snapshot, while it may not be in the file
    conflicts: int = 0  # how many the user has been told of
    foreign: bool = False  # the daemon's store may not be the one that this was mirrored to

    def thin(self) -> None:
        """Drop the older snapshots that lasted the shortest time, but never the save."""
        kept = self.snapshots
        while len(kept) > MAX_SNAPSHOTS:
            older = range(1, len(kept) - RECENT_SNAPSHOTS)
            briefest = min(older, key=lambda i: kept[i + 1].since - kept[i].since)
            del kept[briefest]
            kept[briefest].after_gap = True

    def contents(self) -> list[Snapshot]:
        arrival = [*self.arrival.before, self.arrival.after] if self.arrival else []
        return [*arrival, *filter(None, [self.before_save]), *self.snapshots]


class State:
    """Holds a lock on the file until closed. Changes are made within `transaction`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT, 0o600))
        self._db = sqlite3.connect(path, timeout=0)
        with self.transaction():
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise Invalid(f"A newer crdtd wrote {path}. Upgrade this one.")
            self._db.executescript(_SCHEMA)
            self.id: str = self.setting("id") or secrets.token_hex(16)
            self.set("id", self.id)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._db:
                yield
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise Invalid("This mirror is already running. Stop that one first.") from None
            raise StorageError(
                f"Cannot use {self._path}: {error}. Free some space; or, if the file is damaged, "
                "delete it and start the mirror again."
            ) from error

    def setting(self, key: str) -> Any:
        row = self._db.execute("SELECT value FROM settings WHERE key = ?", (key,)).fetchone()
        return row and msgspec.json.decode(row[0])

    def set(self, key: str, value: Any) -> None:
        self._db.execute("REPLACE INTO settings VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def names(self, prefix: str = "") -> list[str]:
        query = "SELECT name FROM records WHERE name >= ?1 AND name < ?1 || char(0x10ffff)"
        return [name for (name,) in self._db.execute(query, (prefix,))]

    def record(self, name: str) -> Record | None:
        row = self._db.execute("SELECT record FROM records WHERE name = ?", (name,)).fetchone()
        return msgspec.json.decode(row[0], type=Record) if row else None

    def value(self, name: str, snapshot: Snapshot) -> Any:
        query = "SELECT value FROM contents WHERE name = ? AND key = ?"
        return msgspec.json.decode(self._db.execute(query, (name, snapshot.key)).fetchone()[0])

    def add_content(self, name: str, content: Content) -> None:
        """Store a value. It lasts until a record is saved that does not refer to it."""
        row = (name, content.key, content.encoded)
        self._db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", row)
        self.note_change()

    def save(self, name: str, record: Record) -> None:
        self._db.execute("REPLACE INTO records VALUES (?, ?)", (name, msgspec.json.encode(record)))
        self.note_change()
        keys = [snapshot.key for snapshot in record.contents()]
        self._db.execute(
            "DELETE FROM contents WHERE name = ? AND key NOT IN (SELECT value FROM json_each(?))",
            (name, msgspec.json.encode(keys).decode()),
        )

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM records WHERE name = ?", (name,))
        self._db.execute("DELETE FROM contents WHERE name = ?", (name,))
        self.note_change()

    def note_change(self) -> None:
        """Keep the time of the first change since deleted text was last forgotten."""
        if self.setting("changed") is None:
            self.set("changed", time.time())

    def clear_log(self) -> None:
        """SQLite's write-ahead log holds earlier states of every row."""
        with self.transaction():
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
