"""What crdtd aims for. A bound without a unit is a ratio to the best of the row's references."""

from benchmarks.results import Figure
from benchmarks.systems import CRDTD, SYSTEMS
from benchmarks.verdict import Bound, Target
from benchmarks.workloads import KEYSTROKES, MILLION, MOBY_DICK

KB, MB, MIB = 1000, 1000**2, 1024**2


def ours(workload: str, size: int, metric: str) -> Figure:
    return Figure(CRDTD, workload, size, metric)


def peers(figure: Figure, leader: str, *, without: str = "") -> tuple[Figure, ...]:
    """Return the same figure for every other system."""
    others = [name for name in SYSTEMS if name not in (CRDTD, leader, without)]
    return tuple(figure._replace(system=name) for name in (leader, *others))


def race(title: str, figure: Figure, bound: Bound, leader: str, without: str = "") -> Target:
    return Target(title, figure, bound, peers(figure, leader, without=without))


def beside(title: str, figure: Figure, bound: Bound, **change: object) -> Target:
    """Compare with another figure of crdtd's own."""
    return Target(title, figure, bound, (figure._replace(**change),))


HALF, LEVEL, TWICE = Bound("≤", 0.5), Bound("≤", 1), Bound("≤", 2)
PYCRDT, HOCUSPOCUS, SYNCTHING = "pycrdt-websocket", "hocuspocus", "syncthing"

P50, P99 = (ours("latency", 300, metric) for metric in ("p50", "p99"))
RATE, RATE_WIRE = (ours("throughput", 20_000, metric) for metric in ("rate", "wire"))
TEXT, TEXT_WIRE = (ours("text", KEYSTROKES, metric) for metric in ("time", "wire"))
TEXT_SIZE = ours("text-size", KEYSTROKES, "download")
SYNC, SYNC_WIRE, SYNC_MEMORY = (
    ours("first-sync", MILLION, m) for m in ("time", "wire", "peak_memory")
)
OPEN, OPEN_MEMORY = (ours("reopen", MILLION, metric) for metric in ("time", "memory"))
RECONNECT, RECONNECT_WIRE = (ours("reconnect", 10_000, metric) for metric in ("time", "wire"))
IDLE_MEMORY, IDLE_CPU, IDLE_DISK = (ours("idle", 30, m) for m in ("memory", "cpu", "written"))
REPAIR, REPAIR_WIRE = (ours("repair", MILLION, metric) for metric in ("time", "wire"))
SAVED_TEXTS = peers(TEXT_SIZE._replace(metric="saved"), "automerge")
SAVED_MAPS = peers(ours("map-size", MILLION, "saved"), "automerge")

AHEAD = [
    race("Write to remote watcher, p50", P50, LEVEL, PYCRDT),
    beside("Write to remote watcher, p99", P99, Bound("<", 3), metric="p50"),
    race("20,000 one-key transactions, rate", RATE, Bound("≥", 2), HOCUSPOCUS),
    race("20,000 one-key transactions, bytes", RATE_WIRE, HALF, HOCUSPOCUS),
    race("A paper typed key by key, time", TEXT, HALF, HOCUSPOCUS),
    race("A paper typed key by key, bytes", TEXT_WIRE, HALF, HOCUSPOCUS),
    Target("That text for a new member, bytes", TEXT_SIZE, HALF, SAVED_TEXTS),
    race("First sync of 100,000 keys, time", SYNC._replace(size=100_000), HALF, PYCRDT),
    race("First sync of 1,000,000 keys, time", SYNC, HALF, SYNCTHING),
    Target(
        "First sync of 1,000,000 keys, bytes",
        SYNC_WIRE,
        LEVEL,
        SAVED_MAPS + peers(SYNC_WIRE, SYNCTHING),
    ),
    race(
        "First sync of 1,000,000 keys, peak memory",
        SYNC_MEMORY,
        Bound("<", 100 * MIB, "memory"),
        PYCRDT,
        without=SYNCTHING,
    ),
    race("Open 1,000,000 keys and read one, time", OPEN, Bound("≤", 0.01), "loro"),
    race(
        "Open 1,000,000 keys and read one, memory",
        OPEN_MEMORY,
        Bound("<", 70 * MIB, "memory"),
        "loro",
    ),
    race("Reconnect with 10,000 documents, time", RECONNECT, Bound("≤", 0.05), SYNCTHING),
    race("Reconnect with 10,000 documents, bytes", RECONNECT_WIRE, HALF, SYNCTHING),
    Target(
        "Reconnect with 100,000 (peers: 10,000), time",
        RECONNECT._replace(size=100_000),
        Bound("≤", 0.05),
        peers(RECONNECT, SYNCTHING),
    ),
    Target(
        "Reconnect with 100,000 (peers: 10,000), bytes",
        RECONNECT_WIRE._replace(size=100_000),
        HALF,
        peers(RECONNECT_WIRE, SYNCTHING),
    ),
    race("Idle, memory", IDLE_MEMORY, Bound("<", 55 * MIB, "memory"), SYNCTHING),
    race("Idle, CPU in 30 s", IDLE_CPU, LEVEL, SYNCTHING),
    race("Idle, written to disk", IDLE_DISK, Bound("≤", 0, "B"), SYNCTHING),
]

LEVEL_WITH = [
    race("20,000 one-key transactions, rate", RATE, Bound("≥", 1), HOCUSPOCUS),
    race("A paper typed key by key, time", TEXT, LEVEL, HOCUSPOCUS),
    race("First sync of 1,000,000 keys, time", SYNC, LEVEL, SYNCTHING),
    race(
        "First sync of 1,000,000 keys, peak memory",
        SYNC_MEMORY,
        Bound("<", 150 * MIB, "memory"),
        PYCRDT,
        without=SYNCTHING,
    ),
    race("Open 1,000,000 keys and read one, time", OPEN, Bound("≤", 0.05), "loro"),
    race("Reconnect with 10,000 documents, time", RECONNECT, Bound("<", 1), SYNCTHING),
    race("Reconnect with 10,000 documents, bytes", RECONNECT_WIRE, Bound("<", 1), SYNCTHING),
]

SMALL_STATE, PROMPT = Bound("<", 10 * KB, "B"), Bound("≤", 0.05, "s")

SCALE = [
    Target(
        "Moby-Dick as one text, added memory",
        ours("big-text", MOBY_DICK, "added_memory"),
        Bound("<", 10 * MB, "B"),
    ),
    beside(
        "A keystroke in it, against one in 1 kB",
        ours("big-text", MOBY_DICK, "insert"),
        TWICE,
        metric="small_insert",
    ),
    beside(
        "An insert among 1,000,000 items, against 1,000",
        ours("big-list", MILLION, "insert"),
        TWICE,
        metric="small_insert",
    ),
    *(
        beside(
            f"Small requests during a million-key {job}, p99",
            ours("busy", MILLION, f"{job}_p99"),
            PROMPT,
            metric=f"{job}_max",
        )
        for job in ("put", "get", "repair")
    ),
    Target("Repair of 10 among 1,000,000 keys, time", REPAIR, Bound("<", 0.2, "s")),
    Target("Repair of 10 among 1,000,000 keys, bytes", REPAIR_WIRE, Bound("<", 100 * KB, "B")),
    beside("Those bytes, against 10 among 100,000", REPAIR_WIRE, TWICE, size=100_000),
    beside(
        "Merge 100,000 offline edits each, against receiving them",
        ours("offline-merge", 100_000, "merge"),
        Bound("<", 2),
        metric="receive",
    ),
    beside(
        "That merge, against receiving their result as pages",
        ours("offline-merge", 100_000, "merge"),
        Bound("<", 2),
        metric="receive_pages",
    ),
    Target(
        "Random writes over 1,000,000 keys",
        ours("random-writes", MILLION, "rate"),
        Bound("≥", 20_000, "/s"),
    ),
    Target(
        "24 writing daemons, deliveries of a delta",
        ours("mesh", 24, "deliveries"),
        Bound("≤", 1.5, "times"),
    ),
    beside(
        "A write after 2,000 restarts, time",
        ours("restarts", 2000, "time"),
        Bound("≤", 1.1),
        metric="first_time",
    ),
    beside(
        "A write after 2,000 restarts, bytes",
        ours("restarts", 2000, "bytes"),
        Bound("≤", 1.1),
        metric="first_bytes",
    ),
]

COLLECTION = [
    beside(
        "100,000 set elements added and removed",
        ours("set-churn", 100_000, "download"),
        SMALL_STATE,
        metric="disk",
    ),
    beside(
        "100,000 keys added and removed",
        ours("key-churn", 100_000, "download"),
        SMALL_STATE,
        metric="disk",
    ),
    beside(
        "50 rounds of typing and deleting, against one",
        ours("text-churn", 50, "download"),
        TWICE,
        size=1,
    ),
    Target(
        "A deleted document of 100,000 keys",
        ours("deleted-document", 100_000, "download"),
        SMALL_STATE,
    ),
    beside(
        "Its disk space, against before",
        ours("deleted-document", 100_000, "disk"),
        Bound("≤", 0.1),
        metric="disk_before",
    ),
]

EVERYDAY = [
    Target(
        "A save reaches the other mirrored file",
        ours("mirror-saves", 10, "p50"),
        Bound("≤", 0.1, "s"),
    ),
    Target(
        "One line of a mirrored Moby-Dick, bytes",
        ours("mirror-book", MOBY_DICK, "wire"),
        Bound("<", 2 * KB, "B"),
    ),
    beside(
        "Read an old version, against the current one",
        ours("old-version", 10_000, "old"),
        Bound("≤", 1.5),
        metric="current",
    ),
    beside(
        "`crdtd get`, against importing trio",
        ours("cli-start", 5, "get"),
        Bound("<", 0.7),
        metric="import_trio",
    ),
]

SECTIONS = {
    "Ahead of the best peer": AHEAD,
    "At least level with it": LEVEL_WITH,
    "At scale": SCALE,
    "What a new member downloads after collection": COLLECTION,
    "Mirror, history and command line": EVERYDAY,
}
TARGETS = [target for section in SECTIONS.values() for target in section]
