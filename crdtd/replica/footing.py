"""Fits into a view a write that its client made on a newer state: with a later base, or none.

Such a write builds on others' changes, which the view must not show. It has to have its own effect
there all the same, or the client's next write would be read against something it never saw.
"""

from collections import defaultdict
from collections.abc import Iterable

from crdtd.document.document import Document, shown
from crdtd.lattice import objects, slots
from crdtd.lattice.facts import Cell, Edit, apply_edit
from crdtd.lattice.objects import LIST, linked
from crdtd.lattice.outline import place_of
from crdtd.lattice.positions import block_key
from crdtd.lattice.slots import CONTENT, ENTRY, GRAVES, MARKS, MOVES, ORIGINS, ROOT, Place, section
from crdtd.lattice.types import counter

Edits = Iterable[tuple[str, str, Edit]]


def replay(document: Document, edits: Edits) -> None:
    for name, key, edit in edits:
        document.write(name, key, apply_edit(name, document.cells.get(name, key), edit))


class Footing:
    """Takes the log's entries after a view's base, in order."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._unseen: defaultdict[tuple[str, str], list[tuple[int, Edit]]] = defaultdict(list)
        self._totals: dict[tuple[str, str, tuple[int, ...]], int] = {}
        self._basis = 0

    def pass_over(self, number: int, edits: Edits) -> None:
        """Take note of another's entry. Only its anchors go in, for insertions to hang on."""
        for name, key, edit in edits:
            if name[0] == slots.ANCHOR:
                replay(self._document, [(name, key, edit)])
                continue
            self._unseen[name, key].append((number, (edit[0], ()) if name[0] == CONTENT else edit))
            if name[0] == slots.TALLY:
                self._totals.update({(name, key, fact[:2]): fact[2] for fact in edit[1]})

    def fit(self, basis: int, edits: Edits) -> None:
        """Add the client's own entry, which was made on the state `basis`."""
        self._basis, edits = basis, list(edits)
        for name, key, _ in edits:
            if name == MARKS:
                self._introduce(key)
            elif name in (MOVES, GRAVES):
                self._uproot(key)
        replay(self._document, [fitted for edit in edits if (fitted := self._fitted(*edit))])

    def _built_on(self, name: str, key: str) -> list[Edit]:
        return [edit for number, edit in self._unseen.get((name, key), ()) if number <= self._basis]

    def _fitted(self, name: str, key: str, edit: Edit) -> tuple[str, str, Edit] | None:
        if name[0] == slots.TALLY:
            return name, key, self._own_share(name, key, edit)
        if name[0] in slots.RUN_TABLES:
            return name, key, edit
        (retired, added), earlier = edit, self._built_on(name, key)
        if earlier and name[0] == slots.HIDDEN:
            return None  # it repeats what others deleted
        if name[0] == ENTRY:
            self._vacate((name[1:-1], key))
        if name == GRAVES:
            added = tuple(self._deepened(key, grave) for grave in added)
        # It replaced what had replaced the view's facts.
        return name, key, (retired + tuple(dot for dots, _ in earlier for dot in dots), added)

    def _own_share(self, name: str, key: str, edit: Edit) -> Edit:
        """The clients of one daemon add to one total, of which the view gets only its own part."""
        (retired, added), cell = edit, self._document.cells.get(name, key)
        for fact in cell:
            self._totals.setdefault((name, key, fact[:2]), fact[2])
        if not added:
            return edit
        dot, total = added[-1][:2], added[-1][2]
        self._totals[name, key, dot] = total
        by = total - (self._totals.get((name, key, max(retired)), 0) if retired else 0)
        return tuple(fact[:2] for fact in cell), counter.increment(cell, dot, by)

    def _deepened(self, obj: str, grave: Cell) -> Cell:
        """A grave lists others' marks in place of the older ones that the view holds."""
        outline = self._document.outline
        outline.activate()
        self._document.settle()
        return *grave[:2], grave[2] and tuple(sorted({*grave[2], *outline.marks_under(obj)}))

    def _uproot(self, obj: str) -> None:
        """Take an object that the client moves or removes from where others had taken it."""
        moves = self._built_on(MOVES, obj)
        replay(self._document, [(MOVES, obj, edit) for edit in moves])
        placements = self._document.outline.placements(obj)
        if obj[0] == objects.ITEM or self._document.cells.get(ORIGINS, obj):
            self._vacate(place_of(placements[-1]))
        if len(placements) > 1:
            self._vacate(place_of(placements[0]))

    def _vacate(self, place: Place) -> None:
        """Drop what others had retired from a place before the client wrote there."""
        document, (obj, key) = self._document, place
        name = section(ENTRY, obj)
        replay(document, [(name, key, (retired, ())) for retired, _ in self._built_on(name, key)])
        if obj[:1] == LIST and (item := document.sequences.content_at(obj, key)):
            name, block = section(CONTENT, obj), block_key(int(key, 16))
            number, replica, _ = item[0]
            if any(
                author == replica and first <= number < first + count
                for retired, _ in self._built_on(name, block)
                for first, author, count in retired
            ):
                replay(document, [(name, block, (((number, replica, 1),), ()))])

    def _introduce(self, obj: str) -> None:
        """Show a container that another made, where the client's write would have named it."""
        document = self._document
        origins = [edit for edit in self._built_on(ORIGINS, obj) if edit[1]]
        if obj == ROOT or not origins or document.cells.get(ORIGINS, obj):
            return
        replay(document, [(ORIGINS, obj, origins[0])])
        parent, key = place_of(origins[0][1][0])
        self._introduce(parent)
        if (parent == ROOT or parent[0] in objects.MAPS) and not document.rivals(
            *shown((parent, key))
        ):
            name, generation = section(ENTRY, parent), section(slots.GENERATION, parent)
            for retired, added in self._built_on(name, key):
                links = tuple(fact for fact in added if linked(fact[2]) == obj)
                replay(document, [(name, key, (retired, links))])
            replay(document, [(generation, key, edit) for edit in self._built_on(generation, key)])
