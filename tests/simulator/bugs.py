"""Mistakes that are easy to make, to be planted one at a time. The simulator must catch each."""

from zlib import crc32

from crdtd.document.transaction import Transaction
from crdtd.lattice.delta import Delta
from crdtd.replica import replica, retention, state
from crdtd.replica.replica import Replica
from crdtd.replica.views import Views
from crdtd.space.engine import Engine
from crdtd.space.watchers import Watchers
from crdtd.store.log import Log
from crdtd.sync.gossip import Gossip
from crdtd.sync.session import Session
from crdtd.sync.stability import Stability
from tests.simulator.seams import wrap


def a_write_is_acknowledged_before_its_commit(patch):
    async def commit(*_):
        pass

    patch.setattr(Engine, "commit", commit)


def a_retried_write_is_applied_again(patch):
    def load(original, self):
        self.database.all("DELETE FROM clients")
        original(self)

    wrap(patch, Replica, "_load", load)


def a_replica_id_outlives_a_restore(patch):
    def identify(original, self, author):
        if author is self.author and not author.replica:
            self.own_replicas.add(stored := crc32(self.device.encode()))
            author.replica = stored
        return original(self, author)

    wrap(patch, Replica, "identify", identify)


def a_delta_does_not_wait_for_other_authors(patch):
    def is_ready_for(delta, context):
        return context.vector.get(delta.header.replica, 0) == delta.header.previous

    patch.setattr(Delta, "is_ready_for", is_ready_for)


def a_repair_ignores_the_peers_removals(patch):
    def join(original, section, ours, we_saw, theirs, they_saw):
        return original(section, ours, we_saw, theirs, {})

    wrap(patch, state, "join", join)


def a_repair_takes_the_peers_tree_as_it_is(patch):
    patch.setattr(state, "joined", lambda ours, theirs, context: theirs)


def a_repair_drops_the_writes_made_meanwhile(patch):
    wrap(patch, Replica, "jump", lambda jump, self, since, *rest: jump(self, self.number, *rest))


def a_failed_fetch_is_joined(patch):
    patch.setattr(Gossip, "_cut_fetch", lambda *_: None)


def a_checkpoint_drops_the_writes_made_meanwhile(patch):
    patch.setattr(replica, "_forget_folded", lambda live, folded: live.clear())


def the_log_hides_its_gaps(patch):
    patch.setattr(Log, "raise_floor", lambda *_: None)


def sweeping_spares_only_the_newest_tree(patch):
    def garbage(self):
        return sorted(self.pages.hashes() - self.pages.reachable([self.tree.root]))

    patch.setattr(retention, "garbage", garbage)


def collection_does_not_wait_for_the_others(patch):
    patch.setattr(Stability, "stable", lambda self, writers, roster, ours: dict(ours))


def watchers_miss_repairs(patch):
    patch.setattr(Watchers, "jumped", lambda *_: None)


def a_stale_base_is_read_as_the_present(patch):
    patch.setattr(Views, "get", lambda *_: None)


def an_edit_does_not_revive_its_container(patch):
    wrap(patch, Transaction, "mark", lambda mark, self, obj: obj[:1] == "m" or mark(self, obj))


def a_neighbour_is_pulled_from_for_ever(patch):
    wrap(patch, Session, "lacking", lambda lacking, s: lacking(s) or [*s.theirs.heads.values()])


BUGS = [
    a_write_is_acknowledged_before_its_commit,
    a_retried_write_is_applied_again,
    a_replica_id_outlives_a_restore,
    a_delta_does_not_wait_for_other_authors,
    a_repair_ignores_the_peers_removals,
    a_repair_takes_the_peers_tree_as_it_is,
    a_repair_drops_the_writes_made_meanwhile,
    a_failed_fetch_is_joined,
    a_checkpoint_drops_the_writes_made_meanwhile,
    the_log_hides_its_gaps,
    sweeping_spares_only_the_newest_tree,
    collection_does_not_wait_for_the_others,
    watchers_miss_repairs,
    a_stale_base_is_read_as_the_present,
    an_edit_does_not_revive_its_container,
    a_neighbour_is_pulled_from_for_ever,
]
