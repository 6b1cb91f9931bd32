"""How far behind each peer is, remembered while it is away and across restarts."""

from contextlib import suppress

from crdtd.errors import StorageError
from crdtd.lattice.context import Context
from crdtd.lattice.facts import MAX_COUNTER
from crdtd.replica.replica import Replica
from crdtd.sync.gossip import Gossip


class Standings:
    def __init__(self, replica: Replica, gossip: Gossip) -> None:
        self._replica = replica
        self._gossip = gossip

    def _total(self) -> int:
        return min(self._replica.context.changes_ahead_of(Context()), MAX_COUNTER)

    def behind(self, peer: str) -> int:
        if theirs := self._gossip.last_known.get(peer):
            return self._replica.context.changes_ahead_of(theirs)
        with suppress(StorageError):
            return max(0, self._total() - self._replica.log.progress(f"peer {peer}"))
        return self._total()

    def save(self) -> None:
        """Record how many of our changes each peer has. It is only shown, so failure is fine."""
        log, total = self._replica.log, self._total()
        with suppress(StorageError), self._replica.database.transaction():
            for peer in self._gossip.last_known:
                if (held := max(0, total - self.behind(peer))) != log.progress(f"peer {peer}"):
                    log.set_progress(f"peer {peer}", held)
