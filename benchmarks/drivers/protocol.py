"""The command loop of the Python drivers; protocol.mjs is the same for JavaScript.

A driver is started with the arguments ROLE DIR SYSTEM WORKLOAD. It answers each line
`[command, ...arguments]` on its input with one line of JSON. `write`, `type` and `expect` are built
here on the driver's `put`, `splice`, `get` and `has_text`, and return times on the monotonic clock.
A driver adds `connect`, `disconnect`, `create`, `open`, `read` and `flush`.
"""

import asyncio
import inspect
import json
import os
import sys
import time

PORT = 7400
BURST = 100  # transactions between turns of the event loop


class Driver:
    def __init__(self):
        self.role, self.dir, self.system, self.workload = sys.argv[1:]
        self.changed = asyncio.Event()  # set whenever a document may have changed

    async def start(self):
        """Start whatever must run before the first command."""

    def holder(self):
        """Return the id of the process that holds the replica."""
        return os.getpid()

    def approach(self):
        """Do the untimed part of `connect`, if there is one, and return how long it took."""

    def create(self, names):
        return names

    async def each(self, items, apply):
        start = time.monotonic()
        for i, item in enumerate(items, 1):
            apply(item)
            if i % BURST == 0:
                await asyncio.sleep(0)
        return start

    def write(self, txns):
        return self.each(txns, lambda txn: self.put(*txn))

    def type(self, doc, patches):
        return self.each(patches, lambda patch: self.splice(doc, *patch))

    async def next_change(self):
        self.changed.clear()
        await self.changed.wait()

    async def expect(self, wanted):
        for doc, key, value in wanted:
            while not (self.has_text(doc, value) if key is None else self.get(doc, key) == value):
                await self.next_change()
        return time.monotonic()

    async def serve(self):
        commands = asyncio.StreamReader(limit=1 << 30)
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(commands), sys.stdin
        )
        await self.start()
        while line := await commands.readline():
            name, *args = json.loads(line)
            result = getattr(self, name)(*args)
            if inspect.isawaitable(result):
                result = await result
            print(json.dumps(result), flush=True)
