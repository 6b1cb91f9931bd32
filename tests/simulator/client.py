"""An app's connection, served by the socket's real request loop and handlers."""

import json

import trio

from crdtd.api import server
from crdtd.api.connection import Connection
from crdtd.client.patch import apply_patch
from crdtd.document import paths
from crdtd.space.writer import Client
from tests.histories import exact
from tests.simulator import ledger


class App(Connection):
    """It checks every notification against the journal, at the version that it names."""

    def __init__(self, process):
        super().__init__(None, process)
        self.process, self.world = process, process.world
        self.token = str(next(self.world.serials))
        self.client = Client(f"?{self.token}")
        self.frozen_until = 0.0
        self.watches = {}
        self._replies = []

    async def pipeline(self, *requests):
        """Send `(method, params)` pairs at once. Returns each one's result, or its error's kind."""
        lines = [json.dumps({"id": 0, "method": m, "params": p}).encode() for m, p in requests]
        self.world.note(self.process.device, f"app {self.token} sends {requests}")
        await server._answer_all(self, lines, None)
        if not self.process.alive:
            await trio.sleep_forever()
        replies, self._replies = self._replies, []
        assert len(replies) == len(requests), "a request was not answered exactly once"
        for error in (reply["error"] for reply in replies if "error" in reply):
            assert error["data"]["kind"] != "storage" or "is full" in error["message"], error
        results = [r["result"] if "result" in r else r["error"]["data"]["kind"] for r in replies]
        self.world.note(self.process.device, f"app {self.token} gets {results}")
        return results

    async def call(self, method, **params):
        return (await self.pipeline((method, params)))[0]

    async def watch(self, **params):
        path, watching = params.get("path", ""), await self.call("watch", **params)
        self.watches[watching["watch"]] = watch = Watch(self.process, path, params.get("doc"))
        if watch.doc:
            watch.values[watch.doc] = watching["value"]
            watch.check(watch.doc, watching["version"])
        else:
            watch.start_at(watching["version"])

    @property
    def backlogged(self):
        return trio.current_time() < self.frozen_until

    async def drained(self):
        await trio.sleep_until(self.frozen_until)

    def flush(self):
        pass

    def hang_up(self):
        self.process.fail(AssertionError("the daemon dropped a watcher"))

    def send(self, lines):
        for line in lines.splitlines() if self.process.alive else ():
            message = json.loads(line)
            if "id" in message:
                self._replies.append(message)
                continue
            self.world.note(self.process.device, f"app {self.token} hears {line.decode()}")
            try:
                self.changed(message["params"])
            except Exception as error:
                self.process.fail(error)  # the daemon would swallow it

    def changed(self, change):
        self.watches[change["watch"]].changed(change)


class Watch:
    def __init__(self, process, path, doc):
        self._process, self._world = process, process.world
        self._path = tuple(paths.parse(path))
        self.doc = doc
        self.values = {}

    def _expected(self, doc, vector):
        return self._world.journal.value(doc, vector, self._path)

    def start_at(self, version):
        for doc in self._world.docs:
            self.values[doc] = json.loads(self._expected(doc, self._process.vector_at(version)))

    def changed(self, change):
        doc = change["doc"]
        self.values[doc] = apply_patch(self.values[doc], change["ops"])
        self.check(doc, change["version"])
        self._world.seen["notifications"] += 1

    def check(self, doc, version):
        vector, own = self._process.vector_at(version), self._process.replica.own_replicas
        self._world.journal.check_whole_and_causal(vector)
        self._compare(doc, vector)
        if doc == ledger.DOC and not self._path:
            self._world.check_ledger(self.values[doc] or {})
        self._world.promise(self._process, {r: c for r, c in vector.items() if r in own})

    def check_current(self):
        for doc in self.values:
            self._compare(doc, self._process.replica.context.vector)

    def _compare(self, doc, vector):
        held, expected = exact(self.values[doc]), self._expected(doc, vector)
        assert held == expected, (
            f"a watcher of {doc}{self._path} holds\n{held}\nand not\n{expected}"
        )
