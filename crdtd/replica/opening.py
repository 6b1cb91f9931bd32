"""Opening a document whose outline takes long to build: on a copy, while the state moves on."""

from crdtd.document.document import Document
from crdtd.lattice.cells import Overrun
from crdtd.lattice.delta import Delta
from crdtd.lattice.outline import is_needed
from crdtd.lattice.slots import MARKS
from crdtd.replica import past
from crdtd.replica.replica import Replica

_FEW_MARKS = 500


def is_slow(replica: Replica, doc: str) -> bool:
    if replica.is_open(doc):
        return False
    cells = replica.live_state().cells(doc)
    cells.budget = _FEW_MARKS
    try:
        cells.scan(MARKS)
    except Overrun:
        return is_needed(cells)
    return False


def finish(replica: Replica, document: Document, since: int) -> None:
    """Make a document that was built at a number the live one, if it can catch up. Commit first."""
    doc = document.cells.doc
    entries = list(replica.log.entries(since, replica.number, doc))
    is_logged = past.is_logged_since(replica, since) and all(entry.delta for entry in entries)
    if is_logged and not replica.is_open(doc):
        for entry in entries:
            document.apply(Delta.load(entry.delta))
        replica.keep_open(document)
