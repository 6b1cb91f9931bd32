"""Stale views: a document as one client saw it, which is its base plus its own later writes."""

from collections import OrderedDict
from dataclasses import dataclass

from crdtd.document.document import Document
from crdtd.errors import StaleBase
from crdtd.replica import past
from crdtd.replica.footing import Footing, replay
from crdtd.replica.replica import Replica
from crdtd.replica.versions import Version

_KEPT_VIEWS = 32
OLDEST_BASE = "oldest base"


@dataclass
class View:
    document: Document
    base: int
    own_through: int
    """The client's entries up to this number are in the document."""
    is_exact: bool = True
    """False once it holds anchors from after its base. Then it serves only that base."""


class Views:
    """A view is kept and advanced, so a client that keeps typing pays only for what is new."""

    def __init__(self, replica: Replica, base_window: float) -> None:
        self._replica = replica
        self._base_window = base_window
        self._kept: OrderedDict[tuple[str, str], View] = OrderedDict()
        self._alone: dict[tuple[str, str], range] = {}
        """By client and document, the states between which nobody else wrote."""

    def clear(self) -> None:
        self._kept.clear()
        self._alone.clear()

    def get(self, doc: str, client: str, version: Version) -> View | None:
        """Return the client's view, or None if that is the present document. Commit first."""
        replica, base = self._replica, version.number
        if version.step:
            self._check_own(doc, client, base)
        if base == replica.number:
            return None
        self._check_age(doc, base)
        if self._is_alone_since(doc, client, base):
            return None
        view = self._kept.pop((client, doc), None)
        if view is None or not self._can_advance(view, doc, base):
            view = View(Document(past.cells_at(replica, doc, base)), base, base)
        self._advance(view, doc, client, base)
        self._kept[client, doc] = view
        if len(self._kept) > _KEPT_VIEWS:
            self._kept.popitem(last=False)
        return view

    def _is_alone_since(self, doc: str, client: str, base: int) -> bool:
        known = self._alone.get((client, doc), range(0))
        checked = known[-1] if base in known else base
        if self._replica.log.first_change(doc, checked, except_by=client)[0]:
            return False
        self._alone[client, doc] = range(base, self._replica.durable + 1)
        if len(self._alone) > _KEPT_VIEWS:
            del self._alone[next(iter(self._alone))]
        return True

    def _check_own(self, doc: str, client: str, number: int) -> None:
        entry = next(self._replica.log.entries(number - 1, number), None)
        if entry is None or (entry.doc == doc and entry.client != client):
            raise StaleBase(
                "That version lies inside another client's run of writes, so it cannot be a base. "
                "Use a version from `get`, `watch` or `changed`."
            )

    def _check_age(self, doc: str, base: int) -> None:
        """A base ages from the moment when its document next changed."""
        replica = self._replica
        if not past.is_logged_since(replica, base):
            raise past.forgotten()
        number, time = replica.log.first_change(doc, base)
        too_old = time < replica.now() - self._base_window
        if number and (too_old or number <= replica.log.progress(OLDEST_BASE)):
            raise StaleBase(
                "The base is older than this daemon's `base_window`, so nothing was written. "
                "Read the document again and repeat the change."
            )

    def _can_advance(self, view: View, doc: str, base: int) -> bool:
        replica = self._replica
        if view.base > base or not past.is_logged_since(replica, view.base):
            return False
        if not view.is_exact:
            return view.base == base
        return all(entry.delta for entry in replica.log.entries(view.base, base, doc))

    def _advance(self, view: View, doc: str, client: str, base: int) -> None:
        replica = self._replica
        entries = list(replica.log.entries(view.base, base, doc))
        entries += replica.log.entries(max(base, view.own_through), replica.durable, doc)
        # An own write without a base, or with a newer one, may hang on others' positions.
        newest_basis = max((e.basis for e in entries if e.client == client), default=0)
        if newest_basis > base and view.own_through > base:
            view.document = Document(past.cells_at(replica, doc, base))
            view.base, view.own_through, view.is_exact = base, base, True
            self._advance(view, doc, client, base)
            return
        footing = Footing(view.document)
        for entry in entries:
            edits = past.edits_of(replica, entry, doc)
            if entry.client == client:
                if entry.number <= view.own_through:
                    continue
                if view.is_exact:
                    replay(view.document, edits)
                else:
                    footing.fit(entry.basis, edits)
            elif entry.number <= base:
                replay(view.document, edits)
            elif entry.number <= newest_basis:
                footing.pass_over(entry.number, edits)
                view.is_exact = False
        view.base, view.own_through = base, replica.durable
