"""A writer and a reader of any system, with the server between them if it has one."""

import shutil
import time

from benchmarks import inputs, meters
from benchmarks.cell import Cell, check
from benchmarks.process import DriverProcess
from benchmarks.systems import SYSTEMS, Shape

Content = dict[str, str]
Wanted = list[tuple[str, str | None, str]]  # document, key (None for its text) and value


def last_keys(transactions: list[tuple[str, Content]]) -> Wanted:
    return [(doc, *next(reversed(content.items()))) for doc, content in transactions if content]


class Link:
    def __init__(self, cell: Cell, contents: list[Content]) -> None:
        """Start the writer, and the server if there is one, holding and storing these documents."""
        self.cell = cell
        self.running: dict[str, DriverProcess] = {}
        self.has_server = SYSTEMS[cell.system].shape is Shape.HUB
        if self.has_server:
            self.start("server")
        self.start("writer").call("connect")
        self.docs = self.writer.call("create", [f"doc-{i:05d}" for i in range(len(contents))])
        if self.has_server:
            self.source.call("open", self.docs)
        self.wanted = self.store([txn for txn in zip(self.docs, contents, strict=True) if txn[1]])

    @classmethod
    def in_sync(cls, cell: Cell, contents: list[Content]) -> "Link":
        link = cls(cell, contents)
        link.start("reader")
        link.approach()
        link.attach()
        link.quiet()
        return link

    @property
    def writer(self) -> DriverProcess:
        return self.running["writer"]

    @property
    def reader(self) -> DriverProcess:
        return self.running["reader"]

    @property
    def source(self) -> DriverProcess:
        """Whoever the reader gets its data from."""
        return self.running["server" if self.has_server else "writer"]

    @property
    def destination(self) -> DriverProcess:
        """The last process on the data's way that stores it."""
        return self.running["server" if self.has_server else "reader"]

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self.running.values()]

    def start(self, role: str) -> DriverProcess:
        self.running[role] = DriverProcess(self.cell, role)
        return self.running[role]

    def stop_all(self) -> None:
        while self.running:
            self.running.popitem()[1].stop()

    def discard_reader(self) -> None:
        reader = self.running.pop("reader")
        reader.stop()
        shutil.rmtree(reader.directory)

    def store(self, transactions: list[tuple[str, Content]]) -> Wanted:
        """Write, and wait until the source has it on disk."""
        wanted = last_keys(transactions)
        self.writer.call("write", transactions)
        if self.has_server:
            self.source.call("expect", wanted)
        self.source.call("flush")
        return wanted

    def approach(self) -> float | None:
        """Bring the reader to the point of connecting; return its start-up time if it took one."""
        seconds = self.reader.call("approach")
        self.reader.find_holder()
        return seconds

    def attach(self) -> float:
        """Connect the reader; return when it had every document's last key."""
        self.reader.call("connect")
        self.reader.call("open", self.docs)
        return self.reader.call("expect", self.wanted)

    def disconnect(self) -> None:
        self.reader.call("disconnect")
        self.reader.find_holder()

    def quiet(self) -> float:
        return meters.quiet(self.pids)

    def deliver(self, wanted: Wanted, *command: object) -> float:
        """Return the seconds from the start of a writer's command until the reader sees it."""
        self.reader.send("expect", wanted)
        time.sleep(0.001)
        start = self.writer.call(*command)
        return self.reader.reply() - start

    def set_one(self, index: int) -> float:
        transactions = [(self.docs[0], {inputs.key(index % 10): inputs.value()})]
        return self.deliver(last_keys(transactions), "write", transactions)

    def check(self, doc: str, content: Content, holder: DriverProcess | None = None) -> None:
        self.cell.preparing()
        check((holder or self.reader).call("read", doc), content, "the whole document")
