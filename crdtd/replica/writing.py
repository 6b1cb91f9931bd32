"""Local writes. Transactions that arrive together share one delta, and so one encoding."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from crdtd.document import patches
from crdtd.document.document import Document
from crdtd.document.editor import Editor
from crdtd.document.transaction import Transaction
from crdtd.lattice.cells import Cells
from crdtd.lattice.context import Head
from crdtd.lattice.delta import Delta, next_head
from crdtd.lattice.facts import apply_edit
from crdtd.lattice.widths import CODE_POINTS
from crdtd.replica.author import Author
from crdtd.replica.replica import Replica
from crdtd.replica.state import State
from crdtd.replica.views import View
from crdtd.store import worker
from crdtd.store.landmarks import Landmark, tag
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
            patches.record(live)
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
        self, requests: bytes = b"", *, base: int | None = None, even_if_empty: bool = False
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
            entry = replica.record(delta, self._client, since if base is None else base, requests)
            if before:
                replica.observer.changed(document, before, since, entry)


@dataclass
class _Draft:
    """All that a large transaction needs, in a form that can go to another process."""

    state: State
    current: Cells
    seen: Cells
    author: Author
    device: str
    now: int

    def write(self, action: Action, unit: int, changes: int) -> Delta | tuple[bytes, Head] | None:
        """Return the delta or, if that would be too large, the new root and the author's head."""
        context = self.state.context
        stale = self.seen is not self.current
        transaction = Transaction(
            Document(self.seen),
            self.author.replica,
            context.clock + 1,
            self.now,
            self.current if stale else None,
        )
        action(Editor(transaction, unit))
        is_delta = transaction.size <= _MAX_DELTA_WRITES
        if is_delta and not (edits := transaction.edits()):
            return None
        header = replace(self.author).header(context, transaction, changes, self.device)
        if is_delta:
            return Delta.build(header, edits)
        for section, changed in transaction.edits().items() if stale else ():
            for key, edit in changed.items():
                self.current.put(
                    section, key, apply_edit(section, self.current.get(section, key), edit)
                )
        tree = self.state.fold()
        tree.pages.save()
        return tree.root, next_head(context, header, tree.root)


class BulkWrite:
    """One large transaction, made on a copy under a replica id of its own while writes go on.

    Only one may be under way, and no checkpoint or repair beside it.
    """

    def __init__(
        self, replica: Replica, doc: str, client: str = "", view: View | None = None
    ) -> None:
        self._replica = replica
        self._client = client
        state = replica.state()
        self._basis = view.base if view else state.number
        current = Cells(doc, state.tree, state.overlays.setdefault(doc, {}))
        seen = view.document.cells.copy() if view else current
        replica.identify(author := replica.bulk_author)
        self._draft = _Draft(
            state, current, seen, author, replica.device, int(replica.now() * 1000)
        )
        self._outcome: Delta | tuple[bytes, Head] | None = None

    def run(
        self, action: Action, unit: int = CODE_POINTS, changes: int = 1, *, apart: bool = False
    ) -> None:
        """Do the work. This is the part for a thread, which may wait on a process `apart`."""
        job = partial(self._draft.write, action, unit, changes)
        self._outcome = worker.run(self._replica.pages, job) if apart else job()

    def finish(self) -> None:
        replica, draft, state = self._replica, self._draft, self._draft.state
        if self._outcome is None:
            return
        draft.author.told = state.context.tick
        if isinstance(self._outcome, Delta):
            draft.author.wrote(self._outcome.header)
            replica.apply([self._outcome], self._client, self._basis)
            return
        # The log will not hold this write, so it could not show a fork in what came after.
        replica.bulk_author = Author()
        root, head = self._outcome
        _, at, _, digest, _ = state.context.heads.get(head.replica, (0, 0, 0, 0, ""))
        landmark = Landmark(head.replica, at, draft.author.gap(at), digest, tag(root))
        replica.pending_landmarks.append(landmark)
        state.context.advance(head)
        tree = Tree(replica.pages, root)
        replica.jump(state.number, tree, state.context, draft.seen.doc, self._client, self._basis)
