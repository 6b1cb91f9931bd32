"""A device, and the runs of the daemon on it."""

from contextvars import ContextVar
from random import Random

import trio

from crdtd.space import Space
from tests.simulator.disk import Disk

_EPOCH = 1_800_000_000.0
running = ContextVar("the process that a task belongs to")


class Device:
    def __init__(self, world, identity):
        self.world = world
        self.id = identity
        self.name = f"{identity}#{len(world.devices)}"
        """Tells apart the copies of one device."""
        self.disk = Disk(world.rng)
        self.roles = dict(world.roles)
        """The roster as far as this device has heard."""
        self.clock_offset = 0.0
        self.backup = None
        self.rewinds = 0
        self.process = None

    def now(self):
        return _EPOCH + trio.current_time() + self.clock_offset

    def start(self):
        if not self.process:
            self.process = Process(self)
            self.process.boot()

    def crash(self):
        if self.process:
            self.process.crash()

    def on_disk(self):
        """Return the disk's image and vector, as an online backup would."""
        if process := self.process:
            return process.connection.serialize(), process.durable_vector
        return self.disk.image, self.disk.vector

    def hear_roster(self):
        self.roles = dict(self.world.roles)
        if self.process:
            self.process.set_members()


class Process:
    """One run. It stands in for `Node`, so the socket's real handlers can serve it.

    After a crash its tasks may run on for a moment, but nothing that they do is heard or kept.
    """

    def __init__(self, device):
        self.device = device
        self.device_id = device.id
        self.world = device.world
        self.alive = True
        self.ends = []
        self.vectors = {}
        """The context at each of this run's versions."""
        self.fuse = 0
        """If positive, power fails at that many more starts and ends of SQLite transactions."""
        self.rng = Random(self.world.rng.getrandbits(64))
        self._scopes = []

    def boot(self):
        token = running.set(self)
        self._space = Space(None, self.device_id, **self.world.retention)
        running.reset(token)
        self.replica = self._space.replica
        self.vectors[self.replica.number] = dict(self.replica.context.vector)
        self.set_members()
        self.spawn(self._space.run)
        self.world.note(self.device, "starts")

    def connect_to_disk(self):
        self.connection = self.device.disk.connect(self)
        return self.connection

    def set_members(self):
        roles = self.device.roles
        self._space.set_members(roles, repr(sorted(roles.items())).encode())

    def space(self, alias="personal"):
        return self._space

    def spaces(self):
        return {"personal": self._space}

    def device_name(self, device):
        return device

    @property
    def durable_vector(self):
        return self.vectors[self.replica.durable]

    def vector_at(self, version):
        return self.vectors.get(int(version.partition("-")[0]))

    def spawn(self, work, *arguments):
        async def task():
            running.set(self)
            with scope:
                try:
                    if self.alive:
                        await work(*arguments)
                except Exception as error:
                    self.fail(error)

        self._scopes.append(scope := trio.CancelScope())
        self.world.nursery.start_soon(task)

    def fail(self, error):
        if self.alive:
            self.world.fail(error)

    def burn_fuse(self):
        self.fuse -= 1
        if self.fuse == 0:
            self.crash()

    def crash(self):
        if self.alive:
            device = self.device
            device.disk.image, device.disk.vector = device.on_disk()
            self.alive, device.process = False, None
            self.world.note(device, "crashes")
            self.world.seen["crashes"] += 1
            for end in list(self.ends):
                end.close()
            for scope in self._scopes:
                scope.cancel()
