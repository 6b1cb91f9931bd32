"""The delta log and its snapshots. A state is a snapshot's tree plus the log entries after it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from crdtd.lattice import encoding
from crdtd.lattice.context import Context
from crdtd.lattice.facts import Vector
from crdtd.store.database import Database

_ROWS_PER_READ = 256
ANY_DOCUMENT = ""
NO_BASIS = -1
ABRIDGED = -1


class Entry(NamedTuple):
    """One step of this device's state: a delta or, without one, a jump to another tree."""

    number: int
    time: float
    doc: str
    """`ANY_DOCUMENT` for a repair."""
    replica: int
    """0 for a jump."""
    previous: int
    """`ABRIDGED` if the delta is no longer its author's. Then it only gives past versions."""
    last: int
    client: str
    """The local client that wrote it, if any."""
    basis: int
    """The number of the newest state that a client's write may depend on, or `NO_BASIS`."""
    delta: bytes
    requests: bytes
    """For a delta of several transactions, their requests. For a jump, its authors' devices."""


class Snapshot(NamedTuple):
    """The state at `number` is `root`, plus the entries after `since` that `context` lacks."""

    number: int
    since: int
    time: float
    root: bytes
    packed_context: bytes

    @classmethod
    def of(cls, number: int, since: int, time: float, root: bytes, context: Context) -> "Snapshot":
        return cls(number, since, time, root, encoding.compress(context.encode()))

    def context(self) -> Context:
        return Context.decode(encoding.decompress(self.packed_context))


def _sealed(row: Sequence[Any]) -> tuple[Any, ...]:
    return *row, crc32(encoding.encode(tuple(row)))


class Log:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _opened(self, row: Sequence[Any]) -> Sequence[Any]:
        if _sealed(row[:-1])[-1] != row[-1]:
            raise self._database.damaged(f"record {row[0]} of the log is corrupt")
        return row[:-1]

    def append(self, entries: Sequence[Entry]) -> None:
        rows = [_sealed(entry) for entry in entries]
        self._database.many("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def adopt(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Append those of some stray rows that are intact records."""
        width = len(Entry._fields) + 1
        # SQLite stores a whole number of seconds as an integer.
        shaped = (row for row in rows if len(row) == width and type(row[1]) in (int, float))
        records = ((row[0], float(row[1]), *row[2:]) for row in shaped)
        intact = {row[0]: Entry(*row[:-1]) for row in records if _sealed(row[:-1]) == row}
        self.append(list(intact.values()))

    def entries(self, after: int, through: int, doc: str | None = None) -> Iterator[Entry]:
        """Yield entries in order: all of them, or those that may concern one document."""
        sql = "SELECT * FROM log WHERE number > ?1 AND number <= ?2"
        if doc is not None:
            sql = f"{sql} AND doc = ?3 UNION ALL {sql} AND doc = ''"
        count = 2  # entries can be large, and a caller may want only the first few
        while after < through:
            query = f"{sql} ORDER BY number LIMIT {count}"
            rows = self._database.all(query, after, through, *([] if doc is None else [doc]))
            yield from (Entry(*self._opened(row)) for row in rows)
            after = rows[-1][0] if len(rows) == count else through
            count = min(2 * count, _ROWS_PER_READ)

    def documents_between(self, after: int, through: int) -> set[str]:
        sql = "SELECT DISTINCT doc FROM log NOT INDEXED WHERE number > ? AND number <= ?"
        return {doc for (doc,) in self._database.all(sql, after, through)}

    def first_change(self, doc: str, after: int, except_by: str | None = None) -> tuple[int, float]:
        """Return the number and time of the next entry that may concern a document, or zeros."""
        sql = """SELECT number, time FROM log WHERE doc = ? AND number > ? AND client IS NOT ?
            ORDER BY number LIMIT 1"""
        names = doc, ANY_DOCUMENT
        rows = [row for name in names for row in self._database.all(sql, name, after, except_by)]
        return min(rows, default=(0, 0.0))

    def latest_numbers(self, doc: str, after: int, through: int, limit: int) -> list[int]:
        """Return the numbers of the last entries that may concern a document, newest first."""
        sql = "SELECT number FROM log WHERE number > ?1 AND number <= ?2 AND doc ="
        sql = f"{sql} ?3 UNION ALL {sql} '' ORDER BY number DESC LIMIT ?4"
        return [number for (number,) in self._database.all(sql, after, through, doc, limit)]

    def last_number_before(self, time: float, after: int) -> int:
        sql = "SELECT number FROM log WHERE number > ? AND time <= ? ORDER BY number DESC LIMIT 1"
        return self._database.one(sql, after, time) or 0

    def jumps_after(self, number: int) -> list[int]:
        sql = "SELECT number FROM log INDEXED BY log_by_dot WHERE replica = 0 AND number > ?"
        return [jump for (jump,) in self._database.all(sql, number)]

    def bytes_between(self, after: int, through: int) -> int:
        """Estimate what some entries take on disk, indexes included."""
        sql = """SELECT total(length(delta) + length(requests) + 2 * length(doc) + 100) FROM log
            WHERE number > ? AND number <= ?"""
        return int(self._database.one(sql, after, through))

    def first_snapshot_since(self, number: int) -> int:
        """Return the first snapshot that needs no entry up to a number."""
        return self._database.one("SELECT min(number) FROM snapshots WHERE since >= ?", number) or 0

    def first_number(self) -> int | None:
        return self._database.one("SELECT min(number) FROM log")  # type: ignore[no-any-return]

    def last_number(self) -> int:
        return self._database.one("SELECT max(number) FROM log") or 0

    def latest_state(self) -> int:
        """Return the number of the last commit, also if its entry was trimmed."""
        folded = self._database.one("SELECT max(number) FROM snapshots") or 0
        return max(folded, self.last_number())

    def entry_after(self, replica: int, counter: int) -> Entry | None:
        """Return a replica's first delta that goes beyond a counter."""
        sql = "SELECT * FROM log WHERE replica = ? AND last > ? ORDER BY last LIMIT 1"
        rows = self._database.all(sql, replica, counter)
        return Entry(*self._opened(rows[0])) if rows else None

    def latest_of(self, replica: int, limit: int) -> Iterator[Entry]:
        """Yield a replica's last deltas, in order."""
        sql = "SELECT number FROM log WHERE replica = ? ORDER BY last DESC LIMIT ?"
        if replica and (rows := self._database.all(sql, replica, limit)):
            yield from (
                e for e in self.entries(rows[-1][0] - 1, rows[0][0]) if e.replica == replica
            )

    def cost_after(self, replica: int, counter: int, through: int, limit: int) -> int:
        """Estimate the bytes of work in a replica's later deltas, looking at `limit` at most."""
        sql = """SELECT total(size + 200) FROM (
            SELECT length(delta) AS size FROM log
            WHERE replica = ? AND last > ? AND last <= ? LIMIT ?
        )"""
        return int(self._database.one(sql, replica, counter, through, limit))

    def floor(self) -> dict[int, int]:
        """Return the vector up to which the log may lack deltas."""
        return dict(self._database.all("SELECT replica, counter FROM floor"))

    def raise_floor(self, vector: Vector) -> None:
        sql = """INSERT INTO floor VALUES (?, ?)
            ON CONFLICT (replica) DO UPDATE SET counter = max(counter, excluded.counter)"""
        self._database.many(sql, list(vector.items()))

    def trim(self, through: int) -> None:
        """Drop the entries up to a number, inside a transaction."""
        sql = """SELECT replica, max(last) FROM log NOT INDEXED
            WHERE number <= ? AND replica GROUP BY replica"""
        self.raise_floor(dict(self._database.all(sql, through)))
        self._database.all("DELETE FROM log WHERE number <= ?", through)
        self._database.all("DELETE FROM substitutes WHERE number <= ?", through)

    def abridge(self, entry: Entry, delta: bytes) -> None:
        """Put a shorter delta in a folded entry's place, inside a transaction."""
        self.raise_floor({entry.replica: entry.last})
        self._database.all("DELETE FROM log WHERE number = ?", entry.number)
        self.append([entry._replace(previous=ABRIDGED, delta=delta)])

    def progress(self, name: str) -> int:
        """Return how far some upkeep has come, as an entry's number."""
        return self._database.one("SELECT number FROM progress WHERE name = ?", name) or 0

    def set_progress(self, name: str, number: int) -> None:
        self._database.many("INSERT OR REPLACE INTO progress VALUES (?, ?)", [(name, number)])

    def add_snapshot(self, snapshot: Snapshot) -> None:
        sql = "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?, ?)"
        self._database.many(sql, [_sealed(snapshot)])

    def drop_snapshots(self, numbers: Sequence[int]) -> None:
        self._database.many("DELETE FROM snapshots WHERE number = ?", [(n,) for n in numbers])

    def snapshot_at(self, number: int) -> Snapshot | None:
        """Return the latest snapshot at or before a number."""
        sql = "SELECT * FROM snapshots WHERE number <= ? ORDER BY number DESC LIMIT 1"
        rows = self._database.all(sql, number)
        return Snapshot(*self._opened(rows[0])) if rows else None

    def snapshots(self) -> list[Snapshot]:
        rows = self._database.all("SELECT * FROM snapshots ORDER BY number")
        return [Snapshot(*self._opened(row)) for row in rows]
