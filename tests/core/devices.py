"""Replicas in memory, which tests connect by hand."""

import json
import random

import msgspec

from crdtd.client.patch import apply_patch
from crdtd.document import conflicts, patches, reading
from crdtd.document.document import Document
from crdtd.document.requests import Apply, Put
from crdtd.lattice.delta import Delta
from crdtd.lattice.widths import CODE_POINTS
from crdtd.replica import past, state
from crdtd.replica.replica import Observer, Replica
from crdtd.replica.versions import Version
from crdtd.replica.views import Views
from crdtd.replica.writing import Burst
from crdtd.space import notifications
from crdtd.store.database import Database
from crdtd.store.tree import Tree

DOC = "doc"


class Device(Observer):
    """Holds one document, and a `mirror` of it that only notifications change."""

    def __init__(self, seed, watched=True):
        rng = random.Random(seed)
        self.time = 1e9 + rng.randrange(100)
        self.replica = Replica(
            Database(None), f"d{seed}", lambda: self.time, lambda: rng.getrandbits(63)
        )
        self.replica.observer = self
        self.views = Views(self.replica, 1e9)
        self.watched = watched
        self.mirror = None
        self.deltas = []
        """All that it has, in a causal order, also those that it got by a join."""

    def watches(self, doc):
        return self.watched

    def changed(self, document, before, since, entry):
        self._hear(notifications.patch(document, patches.steps(document, before), (), CODE_POINTS))

    def jumped(self, entry):
        old, new = (past.cells_at(self.replica, DOC, n) for n in (entry.number - 1, entry.number))
        watcher = notifications.Watcher(1, None, str, (), CODE_POINTS)
        self._hear(notifications.missed(old, new, watcher))

    def _hear(self, patch):
        self.mirror = apply_patch(self.mirror, json.loads(bytes(patch.ops)))

    @property
    def document(self):
        return self.replica.document(DOC)

    def reopened(self):
        """Return the document with every index built anew."""
        return Document(self.document.cells.copy())

    def view(self, client, base):
        return None if base is None else self.views.get(DOC, client, Version(base))

    def run(self, action, client="app", base=None):
        burst = Burst(self.replica, DOC, client, view=self.view(client, base))
        try:
            burst.run(action)
        finally:
            burst.finish(base=base)
            self.deltas += [entry.delta for entry in self.replica.pending]
            self.replica.commit()

    def apply(self, *ops, **options):
        self.run(msgspec.convert({"doc": DOC, "ops": ops}, Apply).run, **options)

    def put(self, value, path="", **options):
        self.run(Put(doc=DOC, value=value, path=path).run, **options)

    def get(self, typed=False):
        return value_of(self.document, typed)

    def pull(self, other, count=None):
        """Take the first deltas that we lack, or all."""
        seen = self.replica.context.vector
        missing = [d for d in map(Delta.parse, other.deltas) if not d.is_seen_by(seen)][:count]
        self.replica.apply(missing)
        self.replica.commit()
        self.deltas += [delta.encoded for delta in missing]

    def checkpoint(self):
        frozen = self.replica.state()
        tree = frozen.fold()
        self.replica.pages.save()
        if frozen.number != self.replica.snapshot.since:
            self.replica.checkpoint(frozen, tree)
        return tree

    def join(self, other):
        """Take the other's whole state, as a repair does."""
        theirs, ours, pages = other.checkpoint(), self.replica.state(), self.replica.pages
        pages.copy_from(theirs.pages, theirs.root)
        tree = state.joined(ours, Tree(pages, theirs.root), other.replica.context)
        pages.save()
        ours.context.include(other.replica.context.heads.values())
        self.replica.jump(ours.number, tree, ours.context)
        known = set(self.deltas)
        self.deltas += [delta for delta in other.deltas if delta not in known]

    def root(self):
        return self.checkpoint().root


def value_of(document, typed=False):
    return reading.get(document, (), typed) if reading.exists(document) else None


def conflicts_of(document):
    return {
        tuple(path): [reading.read(document, fact[2]) for fact in rivals]
        for path, rivals in conflicts.find(document)
    }


def meet(*devices):
    for _ in range(2):
        for device in devices:
            for other in devices:
                device.pull(other)
