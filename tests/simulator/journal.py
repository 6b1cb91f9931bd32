"""What any context should read as, worked out with no store, protocol or cache."""

from collections import Counter
from typing import NamedTuple

from crdtd.document import reading
from crdtd.document.document import Document
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Header
from crdtd.lattice.facts import apply_edit, covers
from tests.histories import exact


class _NothingStored:
    def get(self, section, key):
        return ()

    def get_many(self, section, keys):
        return {}

    def scan(self, section):
        return iter(())

    notable = scan


class _Write(NamedTuple):
    header: Header
    saw: dict
    edits: dict
    device: str
    members: frozenset
    """Those that its author knew of."""

    def is_in(self, vector):
        return self.header.last <= vector.get(self.header.replica, 0)

    @property
    def after(self):
        return Counter(self.saw | {self.header.replica: self.header.last})


class Journal:
    """Every transaction that any device made, in the order of making, which is a causal one."""

    def __init__(self):
        self.writes = []
        self._values = {}

    def record(self, header, saw, edits, device="", members=()):
        assert all(
            write.header.replica != header.replica or write.header.last < header.first
            for write in self.writes
        ), "two transactions have one dot"
        self.writes.append(_Write(header, dict(saw), edits, device, frozenset(members)))

    def check_whole_and_causal(self, vector):
        ends = {}
        for header, saw, *_ in self.writes:
            if header.last <= vector.get(header.replica, 0):
                ends[header.replica] = header.last
                assert covers(vector, saw), "a write came before one that its author had seen"
        assert ends == vector, "a context ends inside a transaction"

    def value(self, doc, vector, path=()):
        """Return the exact form of what is at a path, or of null if nothing is."""
        included = tuple(
            index
            for index, write in enumerate(self.writes)
            if write.header.doc == doc and write.is_in(vector)
        )
        return self._read(doc, included, path)

    def check_collections(self, final):
        """Collection shows no change: neither alone, nor beside any write that missed it.

        But a later member that writes before its first sync cannot revive what has already gone.
        """
        writes = [write for write in self.writes if write.is_in(final)]
        for collection in (write for write in writes if not write.header.changes):
            doc = collection.header.doc
            related = [write for write in writes if write.header.doc == doc]
            unsynced = [
                write
                for write in related
                if write.device not in collection.members and not covers(write.saw, collection.saw)
            ]
            for other in related:
                if any(write.is_in(other.after) for write in unsynced):
                    continue
                if not collection.is_in(other.saw) and not other.is_in(collection.saw):
                    without = Counter(collection.saw) | (
                        Counter() if other is collection else other.after
                    )
                    same = self.value(doc, without) == self.value(doc, without | collection.after)
                    assert same, f"collecting changed {doc}: {collection.header}, {other.header}"

    def _read(self, doc, included, path):
        if (key := (doc, included, path)) not in self._values:
            value = reading.get_or_missing(Document(self._replay(doc, included)), path)
            self._values[key] = exact(None if value is reading.MISSING else value)
        return self._values[key]

    def _replay(self, doc, included):
        cells = Cells(doc, _NothingStored(), {})
        for index in included:
            for section, changed in self.writes[index].edits.items():
                for key, edit in changed.items():
                    cells.put(section, key, apply_edit(section, cells.get(section, key), edit))
        return cells
