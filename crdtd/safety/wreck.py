"""Reads whatever is still readable in a damaged store, and changes nothing in it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from crdtd.errors import StorageError
from crdtd.lattice.encoding import Malformed
from crdtd.safety import carving, wal
from crdtd.safety.checks import is_present
from crdtd.store import witness
from crdtd.store.database import Damaged, Database, ReadOnlyDatabase
from crdtd.store.log import Entry, Log, Snapshot
from crdtd.store.page import unseal
from crdtd.store.pages import Pages

_MAX_GAP = 20_000
"""After this many absent or unreadable rows in a row, a table is taken to have ended."""


class _ReadOnly(ReadOnlyDatabase):
    """Every failure is damage here."""

    def _connect(self, path: Path | None) -> None:
        super()._connect(path)
        with suppress(Damaged):
            self.all("PRAGMA writable_schema = ON")  # puts up with a cut file or a bad schema

    def _explain(self, error: Exception) -> StorageError:
        return Damaged("unreadable")

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        with suppress(Damaged):
            return self.all(sql, *parameters)
        return []


class _Carved(_ReadOnly):
    """Stands in for a file that is gone, with the records that its write-ahead log still has."""

    def _connect(self, path: Path | None) -> None:
        Database._connect(self, None)
        with suppress(OSError):
            found = carving.rows(wal.committed_pages(Path(f"{path}-wal")))
            Log(self).adopt((number, *values[1:]) for number, values in found)


class _WreckedPages(Pages):
    """A hash names its bytes, so a page that is lost here may be taken from a `spare` store."""

    def __init__(self, database: _ReadOnly, spare: Pages | None) -> None:
        super().__init__(database)
        self._rows = database.rows
        self._spare = spare

    def _compressed(self, digest: bytes) -> bytes:
        for (data,) in self._candidates(digest):
            with suppress(Malformed):
                if type(data) is bytes:
                    unseal(digest, data)
                    return data
        if self._spare and self._spare.present([digest]):
            return self._spare.checked(digest)
        raise Damaged("a page is lost")

    def _candidates(self, digest: bytes) -> Iterator[Any]:
        yield from self._rows("SELECT data FROM pages WHERE hash = ?", digest)
        yield from self._rows("SELECT data FROM pages WHERE rowid = ?", self._rowids.get(digest))

    @cached_property
    def _rowids(self) -> dict[bytes, int]:
        """Stands in for the index, which may be what is damaged."""
        found, after, step = {}, 0, 1
        sql = "SELECT hash, rowid FROM pages NOT INDEXED WHERE rowid > ? ORDER BY rowid LIMIT 1"
        while step < 1 << 32:
            if (rows := self._rows(sql, after)) and rows[0][1] > after:
                digest, after = rows[0]
                found[digest], step = after, 1
            else:
                after, step = after + step, step * 2
        return found


class Wreck:
    def __init__(self, path: Path, spare: Pages | None = None) -> None:
        self._path = path
        self._is_gone = not is_present(path)
        self._database = _Carved(path) if self._is_gone else _ReadOnly(path)
        self._log = Log(self._database)
        self._whole: dict[bytes, bool] = {}
        self.pages = _WreckedPages(self._database, spare)
        self._unreadable: set[int] = set()

    def close(self) -> None:
        self._database.close()
        Path(f"{self._path}-shm").unlink(missing_ok=True)

    def may_hide_writes(self) -> bool:
        """Tell whether the latest readable snapshot and the log after it leave something out."""
        if self._is_gone:
            return True
        latest = next(iter(self.snapshots), None)
        since, number = (latest.since, latest.number) if latest else (0, 0)
        expected = since
        for entry in self.entries(since):
            expected += 1
            if entry.number != expected or (not entry.delta and entry.number > number):
                return True
        cut_short = max(expected, number) < witness.read(self._path)
        return cut_short or expected + 1 in self._unreadable or not (latest or expected)

    @cached_property
    def snapshots(self) -> list[Snapshot]:
        """The readable ones, newest first."""
        found, number = [], 1 << 62
        while number > 0:
            try:
                if not (snapshot := self._log.snapshot_at(number)) or snapshot.number > number:
                    break
                found.append(snapshot)
                number = snapshot.number - 1
            except Damaged:
                number = min(number - 1, self._last_number)
        return found

    @cached_property
    def _last_number(self) -> int:
        sql = "SELECT number FROM log WHERE number < 1 << 32 ORDER BY number DESC LIMIT 1"
        return next((number for (number,) in self._database.rows(sql)), 0)

    def is_whole(self, root: bytes) -> bool:
        if root and root not in self._whole:
            try:
                page = self.pages.read(root)
                self._whole[root] = not page.level or all(map(self.is_whole, page.values[0]))
            except Damaged:
                self._whole[root] = False
        return self._whole.get(root, True)

    def entries(self, after: int) -> Iterator[Entry]:
        """Yield the readable records in order. Each is looked up alone, to get round the others."""
        first = self._database.rows("SELECT min(number) FROM log")
        if first and first[0][0] and first[0][0] <= self._last_number:
            after = max(after, first[0][0] - 1)
        for number in count(after + 1):
            if number > after + _MAX_GAP:
                return
            try:
                entry = next(self._log.entries(number - 1, number), None)
            except Damaged:
                entry = None
                self._unreadable.add(after + 1)
            if entry:
                after = number
                yield entry

    def clients(self) -> list[tuple[str, int]]:
        with suppress(Damaged):
            return self._database.intact_clients()
        return []
