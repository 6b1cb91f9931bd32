"""The requests behind a delta of several transactions, which give the versions inside it."""

import msgspec

from crdtd.document.document import Document
from crdtd.document.editor import Editor
from crdtd.document.requests import Apply, fuse_keystrokes
from crdtd.document.transaction import Transaction
from crdtd.lattice import encoding
from crdtd.lattice.cells import Cells
from crdtd.lattice.delta import Delta
from crdtd.replica import past
from crdtd.replica.replica import Replica
from crdtd.replica.versions import Version
from crdtd.store.log import Entry

_decode = msgspec.json.Decoder(Apply).decode


def pack(unit: int, requests: list[msgspec.Raw]) -> bytes:
    return encoding.compress(b"\n".join([b"%d" % unit, *requests]))


def length(entry: Entry) -> int:
    """Return how many versions an entry has. Only its author knows those inside a delta."""
    return encoding.decompress(entry.requests).count(b"\n") if entry.delta and entry.requests else 1


def cells_at(replica: Replica, doc: str, version: Version) -> Cells:
    """Return a document at any version. Running a burst's requests again gives the same dots."""
    number, step = version
    entry = next(replica.log.entries(number - 1, number), None) if step else None
    if step and (entry is None or not entry.delta or not entry.requests):
        raise past.forgotten()
    if entry is None or entry.doc != doc:
        return past.cells_at(replica, doc, number)
    cells = past.cells_at(replica, doc, number - 1)
    header = Delta.load(entry.delta).header
    unit, *requests = encoding.decompress(entry.requests).split(b"\n")
    transaction = Transaction(Document(cells), header.replica, header.first, header.time * 1000)
    editor = Editor(transaction, int(unit))
    applies, done = list(map(_decode, requests[:step])), 0
    while done < len(applies):
        count, splice = fuse_keystrokes(applies, done, editor.unit)
        (splice or applies[done]).run(editor)
        done += count
    return cells
