"""Many devices on the graph that the daemon dials, gossiping in lockstep rounds."""

from random import Random

from crdtd.document.requests import Put
from crdtd.net.neighbours import neighbours
from crdtd.replica.replica import Replica
from crdtd.replica.writing import Burst
from crdtd.store.database import Database
from crdtd.sync import messages
from crdtd.sync.gossip import Gossip


class Mesh:
    """A message sent in one round arrives in the next."""

    def __init__(self, size, round_seconds, seed=0):
        self.rng = Random(seed)
        self.rounds = 0
        self._round_seconds = round_seconds
        roles = {f"{self.rng.getrandbits(64):016x}": "writer" for _ in range(size)}
        self.replicas = {
            device: Replica(Database(None), device, self._now, lambda: self.rng.getrandbits(63))
            for device in roles
        }
        self.gossips = {device: Gossip(self.replicas[device], self._now) for device in roles}
        for gossip in self.gossips.values():
            gossip.roles = roles
        links = {(a, b) for a in roles for b in neighbours(a, roles)}
        links |= {(b, a) for a, b in links}
        self._sessions = {(a, b): self.gossips[a].open(b) for a, b in sorted(links)}
        self._in_flight = []
        self.deltas_received = dict.fromkeys(roles, 0)
        for _ in range(2):
            self.step()

    def _now(self):
        return self.rounds * self._round_seconds

    def write(self, device, key):
        burst = Burst(self.replicas[device], "doc")
        burst.run(Put(doc="doc", path=f"/{key}", value=device).run)
        burst.finish()
        self.replicas[device].commit()

    def step(self):
        self.rounds += 1
        self.rng.shuffle(self._in_flight)
        for sender, device, batch in self._in_flight:
            for message in map(messages.decode, batch):
                if isinstance(message, messages.Deltas):
                    self.deltas_received[device] += len(message.encoded)
            self.gossips[device].receive(self._sessions[device, sender], batch)
            self.replicas[device].commit()
        for gossip in self.gossips.values():
            gossip.advance()
        self._in_flight = [
            (device, peer, batch)
            for (device, peer), session in self._sessions.items()
            if (batch := self.gossips[device].outgoing(session))
        ]

    def converge(self, limit):
        """Return how many more rounds it takes for all devices to hold the same writes."""
        for rounds in range(limit + 1):
            first, *others = (replica.context.vector for replica in self.replicas.values())
            if all(vector == first for vector in others):
                return rounds
            self.step()
        raise AssertionError(f"no convergence in {limit} rounds")

    def roots(self):
        return {replica.state().fold().root for replica in self.replicas.values()}
