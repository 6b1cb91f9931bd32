"""Finds the change that a version stands for, and remembers what earlier reverts did."""

import msgspec

from crdtd.document.difference import Difference
from crdtd.document.substitutes import Row
from crdtd.errors import Invalid
from crdtd.lattice import encoding
from crdtd.lattice.cells import Cells
from crdtd.replica import bursts, past
from crdtd.replica.replica import Replica
from crdtd.replica.state import differences
from crdtd.replica.versions import Version
from crdtd.store.log import ANY_DOCUMENT

CLIENT = "revert"
"""Not the caller, whose view with `base` could not know what a revert did."""

Span = tuple[Version, Version]
"""The transactions after one version, through another."""


def order(version: Version) -> tuple[int, float]:
    return version.number, version.step or float("inf")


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


def span_of(replica: Replica, doc: str, version: Version, since: Version | None) -> Span:
    """Return one transaction, or all after `since`."""
    return since or _before(replica, doc, version), version


def ends(replica: Replica, doc: str, span: Span) -> tuple[Cells, Cells]:
    return bursts.cells_at(replica, doc, span[0]), bursts.cells_at(replica, doc, span[1])


def change_in(replica: Replica, doc: str, span: Span) -> Difference:
    """It may run in a thread."""
    old, new = ends(replica, doc, span)
    return Difference(old, differences(old, new))


def client_for(spans: list[Span]) -> str:
    """A counter cannot show which increments were taken back, so the revert's log entry says."""
    return f"{CLIENT} {msgspec.json.encode(spans).decode()}"


def taken_back(replica: Replica, doc: str, span: Span) -> list[Span]:
    """Return the later reverts' spans, but for reverts that were taken back in turn."""
    later = replica.log.entries(span[1].number, replica.durable, doc)
    reverts = [(e.number, e.client) for e in later if e.client.startswith(f"{CLIENT} ")]
    spans: list[Span] = []
    for number, client in reversed(reverts):
        if not any(order(a) < order(Version(number)) <= order(b) for a, b in spans):
            spans += msgspec.json.decode(client.removeprefix(CLIENT), type=list[Span])
    return spans


def without(span: Span, others: list[Span]) -> list[Span]:
    """Return the parts of a span that lie in none of the others."""
    (start, end), parts = span, []
    for after, through in sorted(others, key=lambda other: order(other[0])):
        parts.append((start, min(after, end, key=order)))
        start = max(start, through, key=order)
    return [(a, b) for a, b in (*parts, (start, end)) if order(a) < order(b)]


def substitutes_after(replica: Replica, doc: str, number: int) -> list[Row]:
    sql = "SELECT data FROM substitutes WHERE doc = ? AND number > ? ORDER BY number"
    packed = replica.database.all(sql, doc, number)
    return [row for (data,) in packed for row in encoding.decode_unchecked(data)]


def remember(replica: Replica, doc: str, number: int, rows: list[Row]) -> None:
    with replica.database.transaction():
        row = doc, number, encoding.encode(rows)
        replica.database.many("INSERT OR REPLACE INTO substitutes VALUES (?, ?, ?)", [row])
