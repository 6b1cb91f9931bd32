"""Local writes. Transactions that arrive together share one delta, and so one encoding."""

import math
from collections.abc import Callable

from crdtd.document.document import Before, Document
from crdtd.document.editor import Editor
from crdtd.document.transaction import Transaction
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Delta, next_head
from crdtd.lattice.facts import apply_edit
from crdtd.lattice.widths import CODE_POINTS
from crdtd.replica.replica import Replica
from crdtd.replica.views import View
from crdtd.store.log import NO_BASIS
from crdtd.store.tree import Tree

Action = Callable[[Editor], None]

_MAX_DELTA_WRITES = 5000
"""A larger transaction goes straight into pages, and peers fetch those."""


class Burst:
    """Some transactions on one document. Nothing else may touch the replica until `finish`."""

    def __init__(
        self,
        replica: Replica,
        doc: str,
        client: str = "",
        unit: int = CODE_POINTS,
        view: View | None = None,
        budget: float = math.inf,
    ) -> None:
        self._replica = replica
        self._client = client
        self._view = view
        self._budget = budget
        live = replica.document(doc)
        self._document = view.document if view else live
        if not view and replica.observer.watches(doc):
            live.settle()
            live.before = Before()
        self._transaction = Transaction(
            self._document,
            replica.identify(replica.author),
            replica.context.clock + 1,
            int(replica.now() * 1000),
            live.cells if view else None,
        )
        self._editor = Editor(self._transaction, unit)
        self.changes = 0

    @property
    def size(self) -> int:
        return self._transaction.size

    def run(self, action: Action, changes: int = 1) -> None:
        """Run one transaction. If it raises, it has changed nothing."""
        transaction = self._transaction
        savepoint = transaction.savepoint()
        transaction.cells.budget = self._budget
        try:
            action(self._editor)
        except BaseException:
            transaction.cells.budget = math.inf
            transaction.roll_back(savepoint)
            raise
        self.changes += changes

    def finish(
        self, requests: bytes = b"", *, based: bool = False, even_if_empty: bool = False
    ) -> None:
        """Queue the delta for the next commit. Steps that cancel out still need their versions."""
        replica, transaction, document = self._replica, self._transaction, self._document
        transaction.cells.budget = math.inf
        document.settle()
        before, document.before = document.before, None
        if not (edits := transaction.edits()) and not (even_if_empty and self.changes):
            return
        header = replica.author.header(replica.context, transaction, self.changes, replica.device)
        delta, since = Delta.build(header, edits), replica.number
        if self._view:
            replica.apply([delta], self._client, self._view.base)
            self._view.own_through = replica.number
        else:
            # With a base that nobody else has built on, it depends on nothing that is newer.
            entry = replica.record(delta, self._client, NO_BASIS if based else since, requests)
            if before:
                replica.observer.changed(document, before, since, entry)


class BulkWrite:
    """One large transaction, made on a copy under a replica id of its own while writes go on.

    Only one may be under way, and no checkpoint or repair beside it.
    """

    def __init__(
        self, replica: Replica, doc: str, client: str = "", view: View | None = None
    ) -> None:
        self._replica = replica
        self._client = client
        self._author = replica.bulk_author
        self._state = state = replica.state()
        self._basis = view.base if view else state.number
        self._current = Cells(doc, state.tree, state.overlays.setdefault(doc, {}))
        self._cells = view.document.cells.copy() if view else self._current
        self._identity = replica.identify(self._author)
        self._delta: Delta | None = None
        self._tree: Tree | None = None

    def run(self, action: Action, unit: int = CODE_POINTS, changes: int = 1) -> None:
        """Do the work. This is the part for a thread."""
        replica, context = self._replica, self._state.context
        current = None if self._cells is self._current else self._current
        now = int(replica.now() * 1000)
        transaction = Transaction(
            Document(self._cells), self._identity, context.clock + 1, now, current
        )
        action(Editor(transaction, unit))
        if transaction.size <= _MAX_DELTA_WRITES:
            if edits := transaction.edits():
                header = self._author.header(context, transaction, changes, replica.device)
                self._delta = Delta.build(header, edits)
            return
        for section, changed in transaction.edits().items() if current else ():
            for key, edit in changed.items():
                cell = apply_edit(section, self._current.get(section, key), edit)
                self._current.put(section, key, cell)
        self._tree = self._state.fold()
        replica.pages.save()
        header = self._author.header(context, transaction, changes, replica.device)
        context.advance(next_head(context, header, self._tree.root))

    def finish(self) -> None:
        replica, state = self._replica, self._state
        if self._delta:
            replica.apply([self._delta], self._client, self._basis)
        elif self._tree:
            replica.jump(
                state.number, self._tree, state.context, self._cells.doc, self._client, self._basis
            )
