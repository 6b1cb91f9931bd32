"""A space's state at one moment, which a thread can read while writes go on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import merge
from itertools import groupby

from crdtd.document import reading
from crdtd.document.document import Document
from crdtd.lattice import slots
from crdtd.lattice.cells import Cells, Overlay
from crdtd.lattice.context import Context
from crdtd.lattice.facts import Cell, covers, join
from crdtd.lattice.objects import CLEARED
from crdtd.store import rewrite
from crdtd.store.page import Page
from crdtd.store.pages import Pages
from crdtd.store.tree import Tree, diff_leaves


@dataclass
class State:
    number: int
    context: Context
    tree: Tree
    overlays: dict[str, Overlay]

    def cells(self, doc: str) -> Cells:
        return Cells(doc, self.tree, self.overlays.get(doc, {}))

    def fold(self) -> Tree:
        """Return the whole state as a tree. Its new pages are not saved yet."""
        return rewrite.rewrite(self.tree, rewrite.changes_in(self.overlays))

    def fold_aside(self) -> Tree:
        """Fold into pages that are never saved, which needs no lock. Keep this state meanwhile."""
        return replace(self, tree=Tree(Pages(self.tree.pages.database), self.tree.root)).fold()

    def roots(self, prefix: str = "", after: str | None = None) -> Iterator[tuple[str, Cell]]:
        """Yield, in order, each document that ever existed, with the facts at its root."""
        start = "" if after is None else f"{slots.DIRECTORY}{after}\1"
        stored = self.tree.items(slots.DIRECTORY + prefix, start)
        recent = sorted(
            (doc, 1, overlay[slots.ROOT_SECTION][""])
            for doc, overlay in self.overlays.items()
            if slots.ROOT_SECTION in overlay and doc.startswith(prefix) and doc > (after or "")
        )
        both = merge(((section[1:-1], 0, cell) for section, _, cell in stored), recent)
        for doc, versions in groupby(both, key=lambda row: row[0]):
            yield doc, [*versions][-1][2]

    def names(self, prefix: str = "", after: str | None = None) -> Iterator[str]:
        """Yield the names of the documents, in order."""
        for doc, root in self.roots(prefix, after):
            # A link to a root is only ever hidden by a move, which leaves a value in its place.
            if any(fact[2] != CLEARED for fact in root) or reading.exists(
                Document(self.cells(doc))
            ):
                yield doc


def differences(old: Cells, new: Cells) -> Iterator[tuple[str, str, Cell]]:
    """Yield the slots in which two states of a document differ, with their new cells."""
    assert isinstance(old.stored, Tree) and isinstance(new.stored, Tree)
    recent = {
        (section, key): None
        for overlay in (old.overlay, new.overlay)
        for section, cells in overlay.items()
        for key in cells
    }
    recent[slots.ROOT_SECTION, ""] = None
    yield from [(*slot, cell) for slot in recent if (cell := new.get(*slot)) != old.get(*slot)]
    prefix = slots.body_prefix(old.doc)
    for section, key, _, cell in old.stored.diff(new.stored, prefix):
        if (local := section.removeprefix(prefix), key) not in recent:
            yield local, key, cell


def joined(ours: State, theirs: Tree, their_context: Context) -> Tree:
    """Return the join of our state and another, looking only at the pages that differ."""
    we_saw, they_saw = ours.context.vector, their_context.vector
    if covers(they_saw, we_saw):
        return theirs
    folded = ours.fold()
    only_ours, only_theirs = folded.differing_leaves(theirs)

    def can_change(leaf: Page) -> bool:
        """A leaf of new facts, in a range where we have none, is taken whole."""
        first = leaf.sections[0], leaf.keys[0]
        return folded.has_between(first, leaf.last) or leaf.has_any_seen_by(we_saw)

    pairs = diff_leaves(
        map(folded.pages.load, only_ours), filter(can_change, map(theirs.pages.load, only_theirs))
    )
    changes = (
        rewrite.change(section, key, cell)
        for section, key, our_cell, their_cell in pairs
        if (cell := join(slots.unqualify(section)[1], our_cell, we_saw, their_cell, they_saw))
        != their_cell
    )
    return rewrite.rewrite(theirs, changes)
