"""The devices of one run, the network between them, and what they have promised to apps."""

import itertools
from collections import Counter
from random import Random
from zlib import crc32

import trio
from trio.testing import MockClock

from crdtd.lattice.facts import covers
from tests.simulator import ledger, network, seams
from tests.simulator.device import Device
from tests.simulator.journal import Journal

_MAX_TURNS_AT_ONE_INSTANT = 10_000


class Failed(Exception):
    pass


class _Watchdog(trio.abc.Instrument):
    """A task that never waits would stop the virtual clock, and the run would never end."""

    def __init__(self, world):
        self._world = world
        self._instant = self._turns = 0

    def before_io_wait(self, timeout):
        now = trio.current_time()
        self._instant, self._turns = now, self._turns + 1 if now == self._instant else 0
        if self._turns == _MAX_TURNS_AT_ONE_INSTANT:
            self._world.fail(AssertionError("a task spins without waiting"))


class World:
    def __init__(self, seed, verbose=False):
        self.seed = seed
        self.rng = Random(seed)
        self.knobs = {}
        self.retention = {"history": 30 * 86_400, "base_window": 86_400}
        self.window = 1 << 20
        """Bytes in flight at which a sender has to wait."""
        self.latencies = [0.001]
        self.docs = [ledger.DOC, "one", "two"]
        self.devices = []
        self.roles = {}
        self.apart_until = {}
        self.journal = Journal()
        self.ledger = ledger.Ledger(self.rng)
        self.watchers = []
        self.unanswered = {}
        self.promises = []
        """Contexts that apps saw acknowledged or shown, each with its receipt if it has one."""
        self.fetched = set()
        """Each page that a repair has brought, with the device that got it."""
        self.seen = Counter()
        self.serials = itertools.count(1)
        self.fingerprint = 0
        """Of all that has happened, to show that a seed replays exactly."""
        self._verbose = verbose
        self._failures = []

    def run(self, story, replay=None):
        """Run `await story(world)`, and raise `Failed` from the first failure of any task."""

        async def main():
            async with trio.open_nursery() as self.nursery:
                try:
                    await story(self)
                except Exception as error:
                    self.fail(error)
                self._stop()

        with seams.installed(self.seed, self.knobs):
            trio.run(main, clock=MockClock(autojump_threshold=0), instruments=[_Watchdog(self)])
        if self._failures:
            command = f"\nReplay it with: python -m tests.simulator {replay} -v" if replay else ""
            error = self._failures[0]
            raise Failed(f"Seed {self.seed} failed: {error}{command}") from error

    def fail(self, error):
        self._failures.append(error)
        self.note(None, f"FAILS: {error}")
        self._stop()

    def _stop(self):
        for process in self.processes():
            process.alive = False
        self.nursery.cancel_scope.cancel()

    def note(self, device, event):
        line = f"{trio.current_time():9.3f} {device.name if device else '':6} {event}"
        self.fingerprint = crc32(line.encode(), self.fingerprint)
        if self._verbose:
            print(line)

    def count_traffic(self, size, checksum):
        self.seen["bytes sent"] += size
        self.fingerprint = crc32(checksum.to_bytes(4), self.fingerprint)

    def latency(self):
        return self.rng.choice(self.latencies)

    def add_device(self, role, identity=None):
        identity = identity or f"d{len(self.devices)}"
        self.roles[identity] = role
        self.devices.append(device := Device(self, identity))
        return device

    def processes(self):
        return [device.process for device in self.devices if device.process]

    def ends(self):
        return [end for process in self.processes() for end in process.ends]

    def writes(self, device):
        return self.roles.get(device.id) in ("admin", "writer")

    def connect(self, first, second):
        is_apart = trio.current_time() < self.apart_until.get(frozenset((first, second)), 0)
        are_members = first.id in second.roles and second.id in first.roles
        up = first.process and second.process
        if up and are_members and first.id != second.id and not is_apart:
            network.connect(first.process, second.process)

    def spread_roster(self, device):
        device.hear_roster()
        for end in list(device.process.ends) if device.process else ():
            if not {device.id, end.other.process.device_id} <= device.roles.keys():
                end.close()

    def promise(self, process, vector, receipt=None):
        if self.writes(process.device):
            self.promises.append((vector, receipt))

    @property
    def rewinds(self):
        return sum(device.rewinds for device in self.devices)

    @property
    def may_have_collected_early(self):
        """A disk that was restored or copied can write to what all writers had agreed was dead.

        Such an edit has no container left to revive, so the merge rules cannot hold for it.
        """
        return bool(self.seen["collections"] and (self.rewinds or self.seen["cloned disks"]))

    def check_ledger(self, value, conflicts=None):
        self.ledger.check_receipts(value)
        if not self.may_have_collected_early:
            self.ledger.check_values(value, conflicts)

    def release_promises(self):
        """A restore or a revocation gives up the writes that no remaining writer has on disk."""
        held = Counter()
        for device in filter(self.writes, self.devices):
            held |= Counter(device.on_disk()[1])
        self.promises = [promise for promise in self.promises if covers(held, promise[0])]
