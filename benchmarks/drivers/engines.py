"""The CRDT engines alone, called from Python."""

import asyncio
import time
from pathlib import Path

from benchmarks.drivers.protocol import Driver


class Loro:
    def __init__(self, saved=None):
        import loro

        self.mode, self.doc = loro.ExportMode, loro.LoroDoc()
        if saved:
            self.doc.import_(saved)
        self.map, self.text = self.doc.get_map("map"), self.doc.get_text("text")

    def put(self, entries):
        for key, value in entries.items():
            self.map.insert(key, value)
        self.doc.commit()

    def splice(self, at, remove, insert):
        if remove:
            self.text.delete(at, remove)
        if insert:
            self.text.insert(at, insert)
        self.doc.commit()

    def get(self, key):
        return self.map.get(key).value

    def get_text(self):
        return self.text.to_string()

    def save(self):
        return self.doc.export(self.mode.Snapshot())

    def follow(self, source):
        self.subscription = source.doc.subscribe_local_update(
            lambda update: bool(self.doc.import_(update))
        )
        return lambda: None


class Pycrdt:
    def __init__(self, saved=None):
        import pycrdt

        self.doc = pycrdt.Doc()
        self.map, self.text = (
            self.doc.get("map", type=pycrdt.Map),
            self.doc.get("text", type=pycrdt.Text),
        )
        if saved:
            self.doc.apply_update(saved)

    def put(self, entries):
        with self.doc.transaction():
            self.map.update(entries)

    def splice(self, at, remove, insert):
        with self.doc.transaction():
            if remove:
                del self.text[at : at + remove]
            if insert:
                self.text.insert(at, insert)

    def get(self, key):
        return self.map[key]

    def get_text(self):
        return str(self.text)

    def save(self):
        return self.doc.get_update()

    def follow(self, source):
        source.doc.observe(lambda event: self.doc.apply_update(event.update))
        return lambda: None


class Automerge:
    def __init__(self, saved=None):
        from automerge import core

        self.core, self.text = core, None
        self.doc = core.Document.load(saved) if saved else core.Document()

    def put(self, entries):
        with self.doc.transaction() as txn:
            for key, value in entries.items():
                txn.put(self.core.ROOT, key, self.core.ScalarType.Str, value)

    def splice(self, at, remove, insert):
        with self.doc.transaction() as txn:
            self.text = self.text or txn.put_object(self.core.ROOT, "text", self.core.ObjType.Text)
            for _ in range(remove):
                txn.delete(self.text, at)
            for i, char in enumerate(insert):
                txn.insert(self.text, at + i, self.core.ScalarType.Str, char)

    def get(self, key):
        return self.doc.get(self.core.ROOT, key)[0][1]

    def get_text(self):
        return self.doc.text(self.doc.get(self.core.ROOT, "text")[1])

    def save(self):
        return self.doc.save()

    def follow(self, source):
        # The binding cannot apply a single change, so this runs its sync protocol.
        ends = [(source.doc, self.core.SyncState()), (self.doc, self.core.SyncState())]

        def deliver():
            while source.doc.get_heads() != self.doc.get_heads():
                for (sender, sent), (receiver, received) in (ends, ends[::-1]):
                    if message := sender.generate_sync_message(sent):
                        receiver.receive_sync_message(
                            received, self.core.Message.decode(message.encode())
                        )

        return deliver


class Engine(Driver):
    def __init__(self):
        super().__init__()
        self.kind = {"loro": Loro, "pycrdt": Pycrdt, "automerge": Automerge}[self.system]
        self.doc, self.file = self.kind(), Path(self.dir, "saved")

    async def start(self):
        warm = self.kind()  # keep first-use costs out of the timings
        warm.put({"key": "value"})
        self.kind(warm.save()).get("key")

    def edit(self, method, calls):
        apply, start = getattr(self.doc, method), time.monotonic()
        for args in calls:
            apply(*args)
        return time.monotonic() - start

    def relay(self, writes):
        """Seconds for each write to be encoded, applied to a second document and read there."""
        other, times = self.kind(), []
        deliver = other.follow(self.doc)
        for key, value in writes:
            start = time.monotonic()
            self.doc.put({key: value})
            deliver()
            assert other.get(key) == value
            times.append(time.monotonic() - start)
        return times

    def save(self):
        return self.file.write_bytes(self.doc.save())

    def load(self, key):
        saved, start = self.file.read_bytes(), time.monotonic()
        self.doc = self.kind(saved)
        value = self.doc.get_text() if key is None else self.doc.get(key)
        return time.monotonic() - start, value


asyncio.run(Engine().serve())
