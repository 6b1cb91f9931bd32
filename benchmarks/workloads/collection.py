"""What is left after deletions, once every writer has seen them and they have been collected."""

import time

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.daemon import CHECKPOINT_SECONDS, Daemon
from benchmarks.rpc import applying

FORGETFUL = {"history": "0s", "base_window": "1s"}
SETTLED_SECONDS = 5  # several base windows, as collection takes more than one step
TYPED = 10_000  # characters in a round
TYPED_AT_ONCE = 10


def settle(*daemons: Daemon) -> None:
    """Wait until their states and files have stopped changing."""
    seen, since = None, time.monotonic()
    while time.monotonic() - since < SETTLED_SECONDS:
        meters.at_rest([daemon.pid for daemon in daemons], 0.5)  # a long job shows only at its end
        now = [(daemon.root(), meters.disk_bytes(daemon.home)) for daemon in daemons]
        if now != seen:
            seen, since = now, time.monotonic()


class Writers:
    """Two connected writers that keep no history."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.first = Daemon("a", **FORGETFUL).start()
        self.second = self.first.follower("b")
        self.rpc = self.first.rpc

    def emit_remains(self, doc: str, value: object) -> None:
        """Report what a new member downloads, and the size of the first writer's folder."""
        self.first.wait()
        settle(self.first, self.second)
        self.cell.emit("disk", meters.disk_bytes(self.first.home), "B")
        self.second.stop()  # or the new member might be sent something twice
        newcomer = self.first.follower("new", role="reader")
        self.cell.emit("download", newcomer.received_bytes(), "B")
        check(newcomer.rpc.get(doc), value, "the new member's document")


def set_churn(cell: Cell) -> None:
    writers, elements = Writers(cell), [inputs.value() for _ in range(cell.size)]
    for op in ("include", "exclude"):
        writers.rpc.pipeline(applying("doc", op, "/set", value=element) for element in elements)
    writers.emit_remains("doc", {"set": []})


def key_churn(cell: Cell) -> None:
    writers, content = Writers(cell), inputs.entries(cell.size)
    writers.rpc.pipeline(applying("doc", "add", f"/{key}", value=content[key]) for key in content)
    writers.rpc.pipeline(applying("doc", "remove", f"/{key}") for key in content)
    writers.emit_remains("doc", {})


def text_churn(cell: Cell) -> None:
    """The size is the number of rounds."""
    writers = Writers(cell)
    for _ in range(cell.size):
        writers.rpc.pipeline(
            applying("doc", "splice", "/text", at=at, insert=inputs.value()[:TYPED_AT_ONCE])
            for at in range(0, TYPED, TYPED_AT_ONCE)
        )
        writers.rpc.ask(applying("doc", "splice", "/text", at=0, delete=TYPED))
    writers.emit_remains("doc", {"text": ""})


def deleted_document(cell: Cell) -> None:
    writers = Writers(cell)
    writers.rpc.call("put", doc="kept", value={})
    writers.rpc.call("put", doc="deleted", value=inputs.entries(cell.size))
    meters.at_rest([writers.first.pid], CHECKPOINT_SECONDS)
    cell.emit("disk_before", meters.disk_bytes(writers.first.home), "B")
    writers.rpc.call("delete", doc="deleted")
    writers.emit_remains("kept", {})


def text_size(cell: Cell) -> None:
    (patches, text), writers = inputs.keystrokes(cell.size), Writers(cell)
    writers.rpc.pipeline(
        applying("doc", "splice", "/text", at=at, delete=delete, insert=insert)
        for at, delete, insert in patches
    )
    writers.emit_remains("doc", {"text": text})
