"""crdtd: two daemons with default settings. This process is the app beside one of them."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import msgspec

from benchmarks import rpc
from benchmarks.cell import check
from benchmarks.daemon import ANY_PORT, PORT, Daemon, hold_at_the_door, let_in
from benchmarks.drivers.protocol import BURST, Driver
from crdtd.client import apply_patch

WRITER_PID = Path("writer.pid")
EMPTY_MEMBER = Path("paired")  # each new reader starts as a copy of this folder
DECODER = msgspec.json.Decoder()


class Connection(asyncio.Protocol):
    """Pipelines requests, checks every reply and hands each notification to `on_change`."""

    def __init__(self, on_change):
        self.on_change = on_change
        self.unsent, self.unread = [], []
        self.sent = self.answered = 0
        self.result = self.failure = None
        self.progress = asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self.failure = error or ConnectionResetError("the daemon closed the connection")
        self.progress.set()

    def data_received(self, data):
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            for message in DECODER.decode_lines(b"".join([*self.unread, whole])):
                self.handle(message)
            self.unread = []
            self.progress.set()
        self.unread.append(rest)

    def handle(self, message):
        if "method" in message:
            self.on_change(message["params"])
        else:
            self.result = rpc.result_of(message)
            self.answered += 1

    def request(self, method, params):
        self.sent += 1
        self.unsent.append(rpc.encode(method, params, self.sent))
        if len(self.unsent) == BURST:
            self.send()

    def send(self):
        self.transport.write(b"".join(self.unsent))
        self.unsent.clear()

    async def next_message(self):
        if self.failure:
            raise self.failure
        self.progress.clear()
        await self.progress.wait()

    async def drain(self):
        self.send()
        while self.answered < self.sent:
            await self.next_message()

    async def call(self, method, **params):
        self.request(method, params)
        await self.drain()
        return self.result


class App(Driver):
    def __init__(self):
        super().__init__()
        self.daemon, self.connection = None, None
        self.copies = {}  # by document: the watched value, kept current by notifications
        self.watches_one_key = self.workload in ("first-sync", "reopen")

    def holder(self):
        return self.daemon.pid if self.connection else os.getpid()

    async def dial(self):
        _, self.connection = await asyncio.get_running_loop().create_unix_connection(
            lambda: Connection(self.apply), str(self.daemon.socket)
        )

    def apply(self, change):
        self.copies[change["doc"]] = apply_patch(self.copies.get(change["doc"]), change["ops"])

    async def watch(self, doc, path=""):
        self.copies[doc] = None
        value = (await self.connection.call("watch", doc=doc, path=path))["value"]
        if self.copies[doc] is None:  # else a notification came in the same read, and is newer
            self.copies[doc] = value

    async def expect(self, wanted):
        if self.watches_one_key:
            [(doc, key, _)] = wanted
            await self.watch(doc, f"/{key}")
        return await super().expect(wanted)

    def next_change(self):
        return self.connection.next_message()

    def get(self, doc, key):
        value = self.copies[doc]
        return value if self.watches_one_key else value and value.get(key)

    def has_text(self, doc, want):
        return self.get(doc, "text") == want

    async def read(self, doc):
        value = (await self.connection.call("get", doc=doc))["value"]
        if not self.watches_one_key:
            check(self.copies[doc], value, "the watcher's copy")
        return value


class Writer(App):
    async def start(self):
        self.daemon, self.written = Daemon(self.role).start(), set()
        WRITER_PID.write_text(str(self.daemon.pid))
        if not EMPTY_MEMBER.exists():
            self.daemon.follower(EMPTY_MEMBER.name).stop()
        await self.dial()

    def connect(self):
        """The daemon listens from its start."""

    def open(self, docs):
        """The daemon reads what a request needs."""

    def flush(self):
        """A write is on disk when it is acknowledged."""

    def put(self, doc, entries):
        if doc in self.written:
            ops = [{"op": "add", "path": f"/{key}", "value": entries[key]} for key in entries]
            self.connection.request("apply", {"doc": doc, "ops": ops})
        else:
            self.written.add(doc)
            self.connection.request("put", {"doc": doc, "value": entries})

    def splice(self, doc, at, delete, insert):
        request = rpc.applying(doc, "splice", "/text", at=at, delete=delete, insert=insert)
        self.connection.request(*request)

    async def each(self, items, apply):
        start = await super().each(items, apply)
        await self.connection.drain()
        return start


class Reader(App):
    async def start(self):
        shutil.copytree(EMPTY_MEMBER, self.dir, dirs_exist_ok=True)
        self.daemon = Daemon(self.role, ANY_PORT, (PORT,))
        self.writer_pid = int(WRITER_PID.read_text())

    async def approach(self):
        seconds = hold_at_the_door(self.daemon, self.writer_pid)
        await self.dial()
        if self.copies:  # nothing has changed them since `disconnect`
            await self.connection.call("watch", prefix="")
        return seconds

    def connect(self):
        let_in(self.writer_pid)

    def disconnect(self):
        self.daemon.stop()
        self.connection = None

    async def open(self, docs):
        if self.watches_one_key:
            return
        await self.flush()
        if len(docs) == 1:
            await self.watch(docs[0])
        else:
            listing = await self.connection.call("list", path="")
            self.copies = {entry["doc"]: entry["value"] for entry in listing["docs"]}

    async def flush(self):
        await self.connection.call("wait", peers=1, timeout=3600)


if __name__ == "__main__":
    asyncio.run((Writer if sys.argv[1] == "writer" else Reader)().serve())
