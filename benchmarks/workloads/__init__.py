"""Every workload, with its sizes and the way it is repeated."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from benchmarks.cell import Cell
from benchmarks.systems import CRDTD, Shape, System
from benchmarks.wide import FEATURES
from benchmarks.workloads import (
    busy,
    collection,
    commands,
    compared,
    engines,
    large,
    reunion,
    writing,
)

Procedure = Callable[[Cell], object]


class Repeat(Enum):
    CELLS = auto()  # a new cell for each repeat
    ROUNDS = auto()  # one cell prepares once and measures again and again
    TOGETHER = auto()  # new cells, all at once: they mostly sleep
    ONCE = auto()  # it counts bytes or calls, which the machine's speed does not decide


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: tuple[int, ...]
    repeat: Repeat
    networked: Procedure | None = None
    engine: Procedure | None = None
    crdtd: Procedure | None = None  # in place of `networked`
    group: str = "compared"
    largest_for_peers: float = float("inf")

    def procedure(self, system: System) -> Procedure | None:
        if system.name == CRDTD:
            return self.crdtd or self.networked
        if system.name == "hocuspocus-unbatched" and self.name not in ("throughput", "text"):
            return None  # it is the same as "hocuspocus" there
        return self.engine if system.shape is Shape.ENGINE else self.networked


def alone(name: str, procedure: Procedure, repeat: Repeat, *sizes: int) -> Workload:
    return Workload(name, sizes, repeat, group="alone", crdtd=procedure)


CELLS, ROUNDS, TOGETHER, ONCE = Repeat
MILLION = 1_000_000
KEYSTROKES = 259_778
MOBY_DICK = 1_218_532  # characters

COMPARED = [
    Workload("latency", (300,), CELLS, compared.latency, engines.latency),
    Workload("lone-latency", (20,), CELLS, compared.lone_latency),
    Workload("fsync", (50,), ONCE, compared.fsync),
    Workload("throughput", (20_000,), CELLS, compared.throughput, engines.throughput),
    Workload("text", (KEYSTROKES,), CELLS, compared.text),
    Workload("text-size", (KEYSTROKES,), ONCE, None, engines.text_size, collection.text_size),
    Workload("first-sync", (100_000, MILLION), ROUNDS, compared.first_sync),
    Workload("map-size", (MILLION,), ONCE, None, engines.save_map),
    Workload("reopen", (100_000, MILLION), ROUNDS, compared.reopen, engines.reopen),
    Workload("reconnect", (10_000, 100_000), ROUNDS, compared.reconnect, largest_for_peers=10_000),
    Workload("idle", (30,), TOGETHER, compared.idle),
]
ALONE = [
    alone("big-text", large.big_text, CELLS, MOBY_DICK),
    alone("big-list", large.big_list, ROUNDS, MILLION),
    alone("old-version", large.old_version, ROUNDS, 10_000),
    alone("cli-start", commands.cli_start, ROUNDS, 5),
    alone("mirror-saves", commands.mirror_saves, ROUNDS, 10),
    alone("mirror-book", commands.mirror_book, ROUNDS, MOBY_DICK),
    alone("repair", reunion.repair, ROUNDS, 100_000, MILLION),
    alone("offline-merge", reunion.offline_merge, CELLS, 100_000),
    alone("random-writes", writing.random_writes, ROUNDS, MILLION),
    alone("busy", busy.busy, CELLS, MILLION),
    alone("set-churn", collection.set_churn, ONCE, 100_000),
    alone("key-churn", collection.key_churn, ONCE, 100_000),
    alone("text-churn", collection.text_churn, ONCE, 1, 50),
    alone("deleted-document", collection.deleted_document, ONCE, 100_000),
    alone("mesh", writing.mesh, ONCE, 24),
    alone("restarts", writing.restarts, ROUNDS, 2000),
]
WIDE = [
    Workload(feature.workload, feature.sizes, ROUNDS, crdtd=feature.run, group="wide")
    for feature in FEATURES
]

WORKLOADS = {workload.name: workload for workload in COMPARED + ALONE + WIDE}
GROUPS = ("compared", "alone", "wide")
