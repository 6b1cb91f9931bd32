"""Finds the change that a version stands for, and remembers the copies that reverts made."""

from crdtd.document.difference import Difference
from crdtd.document.substitutes import Row
from crdtd.errors import Invalid
from crdtd.lattice import encoding
from crdtd.replica import bursts, past
from crdtd.replica.replica import Replica
from crdtd.replica.state import differences
from crdtd.replica.versions import Version
from crdtd.store.log import ANY_DOCUMENT

CLIENT = "revert"
"""Not the caller, whose view with `base` could not know what a revert did."""


def _before(replica: Replica, doc: str, version: Version) -> Version:
    """Return the version just before the transaction that led to one."""
    number = version.number
    entry = next(replica.log.entries(number - 1, number), None)
    if entry is None and number:
        raise past.forgotten()
    if entry is None or entry.doc not in (doc, ANY_DOCUMENT):
        raise Invalid(
            "That version is not one of a change to this document. "
            "Pass one that a write to it returned, or that `history` lists."
        )
    step = version.step or bursts.length(entry)
    return Version(number, step - 1) if step > 1 else Version(number - 1)


def change_at(replica: Replica, doc: str, version: Version, since: Version | None) -> Difference:
    """Return one transaction, or all after `since`. It may run in a thread."""
    old = bursts.cells_at(replica, doc, since or _before(replica, doc, version))
    return Difference(old, differences(old, bursts.cells_at(replica, doc, version)))


def substitutes_after(replica: Replica, doc: str, number: int) -> list[Row]:
    sql = "SELECT data FROM substitutes WHERE doc = ? AND number > ? ORDER BY number"
    packed = replica.database.all(sql, doc, number)
    return [row for (data,) in packed for row in encoding.decode_unchecked(data)]


def remember(replica: Replica, doc: str, number: int, rows: list[Row]) -> None:
    with replica.database.transaction():
        row = doc, number, encoding.encode(rows)
        replica.database.many("INSERT OR REPLACE INTO substitutes VALUES (?, ?, ?)", [row])
