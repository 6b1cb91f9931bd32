"""Facts and the join: the only merge in the program."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from crdtd.lattice import runs
from crdtd.lattice.positions import COUNTER_BITS
from crdtd.lattice.slots import RUN_TABLES

MAX_COUNTER = (1 << COUNTER_BITS - 1) - 1
MAX_INTEGER_BITS = 14_000  # Python refuses to print integers of more than 4,300 digits
_MAX_INTEGER = (1 << MAX_INTEGER_BITS) - 1

Counter = Annotated[int, Meta(ge=0, le=MAX_COUNTER)]
ReplicaId = Annotated[int, Meta(gt=0, le=(1 << 63) - 1)]
Dot = tuple[int, int]
"""`(counter, replica)`. Counters are logical time, so dots sort by who wins."""
Fact = tuple[Any, ...]
"""`(counter, replica, payload)`, or a run of such facts."""
Cell = tuple[Fact, ...]
"""The facts in one slot, in a fixed order. No two share a dot."""
Vector = Mapping[int, int]
"""The highest counter seen of each replica, which implies all its earlier ones."""
Edit = tuple[tuple[tuple[int, ...], ...], Cell]
"""The dots (or ranges of dots) that a delta retires in one slot, and the facts that it adds."""


def join(section: str, ours: Cell, we_saw: Vector, theirs: Cell, they_saw: Vector) -> Cell:
    """Keep each fact that both sides hold, or that one holds and the other has never seen.

    With the vectors joined alongside, this is commutative, associative and idempotent.
    """
    if not ours and all(fact[0] > we_saw.get(fact[1], 0) for fact in theirs):
        return theirs  # like the next case, only spares us from expanding runs
    if not theirs and all(fact[0] > they_saw.get(fact[1], 0) for fact in ours):
        return ours
    encoded = section[0] in RUN_TABLES
    if encoded:
        ours, theirs = runs.elements(ours), runs.elements(theirs)
    shared = {fact[:2] for fact in theirs}
    kept = [fact for fact in ours if fact[:2] in shared or fact[0] > they_saw.get(fact[1], 0)]
    kept += [fact for fact in theirs if fact[0] > we_saw.get(fact[1], 0)]
    return runs.encode(kept) if encoded else tuple(sorted(kept, key=dot_of))


def successor(number: int) -> int:
    """Count on from a stamp or a generation. After a forged one, it must still be valid."""
    return min(number + 1, _MAX_INTEGER)


def dot_of(fact: Fact) -> Dot:
    return fact[0], fact[1]


def last_counter(fact: Fact) -> int:
    """Return a fact's counter, or the last of a run's."""
    return int(fact[0] if len(fact) == 3 else fact[0] + fact[3] - 1)


def apply_edit(section: str, cell: Cell, edit: Edit) -> Cell:
    """Join with a delta, which has seen exactly the dots that it retires and adds."""
    retired, added = edit
    if section[0] in RUN_TABLES:
        for dots in retired:
            cell = runs.retire(cell, *dots)
        for run in added:
            cell = runs.add(cell, run)
        return cell
    if not cell:
        return added
    kept = [fact for fact in cell if fact[:2] not in retired]
    return tuple(sorted((*kept, *added), key=dot_of)) if kept else added


def edit_between(section: str, old: Cell, new: Cell) -> Edit:
    """Return the edit that turns `old` into `new`."""
    if not old:
        return (), new
    if section[0] in RUN_TABLES:
        ranges = tuple((run[0], run[1], run[3]) for run in runs.subtract(old, new))
        return ranges, runs.subtract(new, old)
    if len(old) == len(new) == 1 and old[0][0] != new[0][0]:
        return (old[0][:2],), new
    return (
        tuple(fact[:2] for fact in old if fact not in new),
        tuple(fact for fact in new if fact not in old),
    )


def covers(ours: Vector, theirs: Vector) -> bool:
    return all(ours.get(replica, 0) >= counter for replica, counter in theirs.items())
