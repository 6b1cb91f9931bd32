"""pycrdt: writer -> pycrdt-websocket server with SQLiteYStore -> reader."""

import asyncio
import contextlib
import sys

import anyio
import websockets
from pycrdt import Channel, Doc, Map, Provider, Text

from benchmarks.drivers.protocol import PORT, Driver

OPTIONS = {"compression": None, "max_size": None, "open_timeout": None, "ping_timeout": None}


class Socket(Channel):
    path = None

    def __init__(self, websocket, path):
        self.websocket, self.path = websocket, path

    async def send(self, message):
        with contextlib.suppress(websockets.ConnectionClosed):
            await self.websocket.send(message)

    async def recv(self):
        try:
            return await self.websocket.recv()
        except websockets.ConnectionClosed:
            raise StopAsyncIteration from None


class Replica(Driver):
    def __init__(self):
        super().__init__()
        self.docs, self.maps, self.texts = {}, {}, {}

    def track(self, name, doc):
        self.docs[name] = doc
        self.maps[name], self.texts[name] = doc.get("map", type=Map), doc.get("text", type=Text)
        if self.role != "writer":
            doc.observe(lambda _: self.changed.set())

    def get(self, name, key):
        return self.maps[name].get(key)

    def has_text(self, name, want):
        return len(self.texts[name]) == len(want) and str(self.texts[name]) == want

    def read(self, name):
        return self.maps[name].to_py()


class Server(Replica):
    async def start(self):
        from pycrdt.store import SQLiteYStore
        from pycrdt.websocket import WebsocketServer

        driver = self
        self.loading, self.unwritten = {}, 0
        # Every room has its own connection to the one file; a shared lock keeps
        # them from failing on each other with "database is locked".
        lock = anyio.Lock()

        class Store(SQLiteYStore):
            db_path = f"{self.dir}/ystore.db"

            def __init__(self, path):
                super().__init__(path)
                self.lock = lock

            async def write(self, data):
                driver.unwritten += 1
                await super().write(data)
                driver.unwritten -= 1

        self.store_class = Store
        self.server = await WebsocketServer(auto_clean_rooms=False).__aenter__()
        await websockets.serve(self.accept, "127.0.0.1", PORT, backlog=4096, **OPTIONS)

    async def load(self, name):
        from pycrdt.store import YDocNotFound
        from pycrdt.websocket import YRoom

        store = self.store_class(name)
        room = self.server.rooms[name] = YRoom(ready=False, ystore=store)
        await self.server.start_room(room)
        await store.started.wait()
        with contextlib.suppress(YDocNotFound):
            await store.apply_updates(room.ydoc)
        room.ready = True
        await room.ydoc_observed.wait()

    async def loaded(self, name):
        if name not in self.loading:
            self.loading[name] = asyncio.create_task(self.load(name))
        await self.loading[name]

    async def accept(self, websocket):
        name = websocket.request.path[1:]
        await self.loaded(name)
        await self.server.serve(Socket(websocket, name))

    async def open(self, names):
        for name in names:
            await self.loaded(name)
            self.track(name, self.server.rooms[name].ydoc)

    async def flush(self):
        await asyncio.sleep(0.005)
        while self.unwritten:
            await asyncio.sleep(0.005)


class Client(Replica):
    """One connection for each document: the protocol does not multiplex."""

    sockets = ()

    async def link(self, name):
        websocket = await websockets.connect(f"ws://127.0.0.1:{PORT}/{name}", proxy=None, **OPTIONS)
        provider = Provider(self.docs[name], Socket(websocket, name))
        self.sockets += ((websocket, asyncio.create_task(provider.start())),)
        await provider.synced.wait()

    async def connect(self):
        await asyncio.gather(*map(self.link, self.docs))

    async def disconnect(self):
        await asyncio.gather(*(websocket.close() for websocket, _ in self.sockets))
        for _, task in self.sockets:
            task.cancel()
        self.sockets = ()

    async def open(self, names):
        for name in names:
            self.track(name, Doc())
        await asyncio.gather(*map(self.link, names))
        return names

    create = open

    def put(self, name, entries):
        with self.docs[name].transaction():
            self.maps[name].update(entries)

    def splice(self, name, at, remove, insert):
        text = self.texts[name]
        with self.docs[name].transaction():
            if remove:
                del text[at : at + remove]
            if insert:
                text.insert(at, insert)


asyncio.run((Server if sys.argv[1] == "server" else Client)().serve())
