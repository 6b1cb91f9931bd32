"""Gives a replica the real disk, clock and randomness."""

import secrets
import time
from pathlib import Path

from crdtd.replica.replica import Replica
from crdtd.store.database import Database


def open_replica(path: Path, device: str) -> Replica:
    database = Database(path)
    try:
        return Replica(database, device, time.time, lambda: secrets.randbits(63))
    except BaseException:
        database.close()  # or its lock would outlive the failure
        raise
