"""Replaces every source of chance with the seed: threads, clocks, randomness and scheduling."""

import gc
import logging
import sqlite3
import sys
from contextlib import contextmanager

import pytest
import trio
from trio._core import _run as scheduler

from crdtd.replica.author import Author
from crdtd.replica.replica import Replica
from crdtd.space.notifications import Watcher
from crdtd.sync.fetch import Fetch
from tests.simulator.device import running

# Each seed lowers some thresholds, so that a few small writes take the paths meant for millions.
KNOBS = {
    "store.rewrite._LEAF_BITS": [2, 3, 4],
    "store.rewrite._BRANCH_BITS": [1, 2],
    "store.pages.CACHE_BYTES": [0],
    "store.pages._PAGES_PER_COMMIT": [5],
    "store.log._ROWS_PER_READ": [2],
    "replica.replica._RECENT_ENTRIES": [1, 4],
    "replica.writing._MAX_DELTA_WRITES": [0, 8],
    "replica.collection._MAX_NAMES": [0, 1],
    "replica.collection._MAX_BATCHES": [2],
    "replica.views._KEPT_VIEWS": [1],
    "space.writer.LOOP_BUDGET": [10, 30, 100],
    "space.engine.LOOP_BUDGET": [30, 100],
    "space.notifications._MAX_REPLAYED_CELLS": [5],
    "space.watchers._DOCUMENTS_PER_ROUND": [1],
    "space.upkeep._MAX_UNFOLDED_ENTRIES": [3, 10],
    "space.upkeep._PAGES_PER_SLICE": [2],
    "sync.source.SLICE_BYTES": [1, 1000],
    "space.collector._SMALL": [2],
    "sync.source._MAX_CATCH_UP_BYTES": [400, 2000],
    "sync.fetch._BYTES_PER_COMMIT": [0],
    "sync.inbox._MAX_BYTES": [0, 1000],
    "sync.gossip._RESUME_WINDOW": [1.0],
}


def random_knobs(rng):
    knobs = {name: rng.choice(values) for name, values in KNOBS.items() if rng.random() < 0.5}
    return knobs | {"space.collector._TURN_SECONDS": rng.choice([0, 1])}


def wrap(patch, owner, name, wrapper):
    """Route a function's calls through `wrapper(original, ...)`."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **named: wrapper(original, *args, **named))


async def _thread_inline(work, *arguments, **_):
    """Do a thread's work at one instant, with time for other tasks before and after."""
    rng = running.get().rng
    with trio.CancelScope(shield=True):
        await trio.sleep(rng.choice([0, 0, 0, 0.01, 0.3]))
        try:
            return work(*arguments)
        finally:
            await trio.sleep(rng.choice([0, 0, 0, 0.01, 0.3]))


def _seeded_replica(original, replica, database, device, now, random):
    process = running.get()
    original(replica, database, device, process.device.now, lambda: process.rng.getrandbits(63))
    replica.process = process


def _noting_vector(original, replica, *arguments, **named):
    result = original(replica, *arguments, **named)
    replica.process.vectors[replica.number] = dict(replica.context.vector)
    return result


def _counting_jumps(original, replica, *arguments, **named):
    replica.process.world.seen["repairs and bulk writes"] += 1
    return _noting_vector(original, replica, *arguments, **named)


def _journaling(original, author, context, transaction, *arguments):
    header = original(author, context, transaction, *arguments)
    world, device = running.get().world, running.get().device
    world.journal.record(header, context.vector, transaction.edits(), device.id, device.roles)
    world.seen["collections"] += not header.changes
    return header


def _noting_page(original, fetch, digest, *arguments):
    process = running.get()
    process.world.fetched.add((process.device.name, digest))
    original(fetch, digest, *arguments)


class _Complaints(logging.Handler):
    """The daemon logs the exceptions that it survives. Here only a full disk may cause one."""

    def emit(self, record):
        if record.levelno >= logging.WARNING and "is full" not in record.getMessage():
            running.get().fail(sys.exception() or AssertionError(record.getMessage()))


@contextmanager
def installed(seed, knobs):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in knobs.items():
            patch.setattr(f"crdtd.{name}", value)
        patch.setattr(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True)
        scheduler._r.seed(seed)
        patch.setattr(trio.to_thread, "run_sync", _thread_inline)
        patch.setattr("crdtd.api.pipelining.monotonic", trio.current_time)
        patch.setattr(sqlite3, "connect", lambda *_, **__: running.get().connect_to_disk())
        patch.setattr(Watcher, "__hash__", lambda w: int(w.sink.token) * 100 + w.id)
        patch.setattr(logging.getLogger("crdtd"), "handlers", [_Complaints()])
        patch.setattr(logging.getLogger("crdtd"), "propagate", False)
        wrap(patch, Replica, "__init__", _seeded_replica)
        wrap(patch, Replica, "record", _noting_vector)
        wrap(patch, Replica, "jump", _counting_jumps)
        wrap(patch, Fetch, "_accept", _noting_page)
        wrap(patch, Author, "header", _journaling)
        # A tree's pages are safe from sweeping until it is freed, so the seed decides when that is.
        gc.disable()
        gc.freeze()
        try:
            yield
        finally:
            gc.collect()
            gc.unfreeze()
            gc.enable()
