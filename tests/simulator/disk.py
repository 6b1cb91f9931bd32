"""A device's disk: SQLite in memory, which can fill up or lose power at any transaction."""

import sqlite3
from contextlib import closing

_connect = sqlite3.connect


class Disk:
    def __init__(self, rng):
        self._rng = rng
        self.image = b""
        """What a restart finds."""
        self.vector = {}
        """The writes that the image is known to hold."""
        self.failure_rate = 0.0

    def connect(self, process):
        connection = _connect(":memory:", isolation_level=None, factory=_Connection)
        if self.image:
            # Through a copy, since a deserialized database would keep commits in a WAL of its own.
            with closing(_connect(":memory:")) as stored:
                stored.deserialize(self.image)
                stored.backup(connection)
        connection.process = process
        return connection

    def check_room(self):
        if self.failure_rate and self._rng.random() < self.failure_rate:
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error


class _Connection(sqlite3.Connection):
    def execute(self, sql, *parameters):
        if sql == "BEGIN":
            self.process.burn_fuse()
        elif sql == "COMMIT":
            self.process.device.disk.check_room()
        cursor = super().execute(sql, *parameters)
        if sql == "COMMIT":
            self.process.burn_fuse()
        return cursor
