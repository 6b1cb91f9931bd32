"""Documents in memory that exchange deltas, with no store or protocol between them."""

import msgspec

from crdtd.document import conflicts, reading
from crdtd.document.document import Document
from crdtd.document.editor import Editor
from crdtd.document.operations import Operation
from crdtd.document.transaction import Transaction
from crdtd.errors import CrdtdError
from crdtd.lattice.cells import Cells
from crdtd.lattice.context import Context
from crdtd.lattice.delta import Delta, next_head
from crdtd.replica.author import Author
from crdtd.store.database import Database
from crdtd.store.pages import Pages
from crdtd.store.tree import EMPTY, Tree
from tests import histories

NOTHING_STORED = Tree(Pages(Database(None)), EMPTY)


def empty_document():
    return Document(Cells("doc", NOTHING_STORED, {}))


def typed(document):
    return reading.get(document, (), typed=True) if reading.exists(document) else None


def shown(document):
    """All that an app can read: the value, its types and its conflicts."""
    rivals = [
        (path, [reading.read(document, fact[2], True) for fact in facts])
        for path, facts in conflicts.find(document)
    ]
    return repr((reading.exists(document), typed(document), rivals))


class Device:
    def __init__(self, replica):
        self.author, self.context, self.deltas = Author(replica), Context(), []
        self.document = empty_document()

    def write(self, action, changes=1):
        transaction = Transaction(self.document, self.author.replica, self.context.clock + 1, 0)
        try:
            action(Editor(transaction))
        except CrdtdError:
            transaction.roll_back()
            raise
        if edits := transaction.edits():
            header = self.author.header(self.context, transaction, changes, "")
            self.record(Delta.parse(Delta.build(header, edits).encoded))

    def apply(self, *ops):
        parsed = msgspec.convert(ops, list[Operation])
        self.write(lambda editor: [op.run(editor) for op in parsed])

    def edit_at_random(self, rng):
        try:
            self.apply(histories.random_operation(rng, typed(self.document)))
        except CrdtdError:
            return False
        return True

    def record(self, delta):
        self.context.advance(next_head(self.context, delta.header, delta.encoded))
        self.deltas.append(delta)

    def pull(self, *others):
        for other in others:
            for delta in other.deltas:
                if not delta.is_seen_by(self.context.vector):
                    self.document.apply(delta)
                    self.record(delta)

    def slots(self):
        overlay = self.document.cells.overlay
        return {(name, key) for name in overlay for key, cell in overlay[name].items() if cell}
