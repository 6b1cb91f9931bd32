"""Places where concurrent writes left more than one value."""

from collections.abc import Iterator
from hashlib import sha256

from crdtd.document import paths
from crdtd.document.document import Document, shown
from crdtd.document.paths import Locator, Path
from crdtd.document.transaction import Transaction
from crdtd.errors import NotFound
from crdtd.lattice import objects
from crdtd.lattice.facts import Cell, Fact
from crdtd.lattice.objects import CLEARED, LINK, linked
from crdtd.lattice.slots import ROOT, Place


def value_id(fact: Fact) -> str:
    """Name one of a place's values, in the same way on every device."""
    if obj := linked(fact[2]):
        return obj
    dot = f"{fact[0]:x}.{objects.replica_key(fact[1])}"
    # A moved item brings its dot from another slot, so a value here may have the same.
    item = objects.moved_item(fact[2])
    return f"{dot}.{sha256(item.encode()).hexdigest()[:16]}" if item else dot


def author(document: Document, fact: Fact) -> int:
    """Return the replica behind a value. For a revived container, that is whoever edited it."""
    obj = linked(fact[2])
    if obj and obj in document.outline.floating:
        return max(document.outline.marks_under(obj))[1]
    return fact[1]  # type: ignore[no-any-return]


def _contested(document: Document) -> dict[str, set[str]]:
    document.settle()
    if document.suspects is None:
        floating = [(obj, key) for obj, keys in document.outline.afloat.items() for key in keys]
        crowded = [(section[1:-1], key) for section, key in document.cells.crowded()]
        document.suspects = set(map(shown, crowded + floating))
    contested = document.contested
    while document.suspects:
        obj, key = document.suspects.pop()
        rivals = document.rivals(obj, key)
        if len(rivals) > 1 or key in contested.get(obj, ()):
            for fact in rivals:
                document.displace(linked(fact[2]))
        if len(rivals) > 1:
            contested.setdefault(obj, set()).add(key)
        elif obj in contested:
            contested[obj].discard(key)
            if not contested[obj]:
                del contested[obj]
    return contested


def _is_in_sight(document: Document, obj: str) -> bool:
    known = document.in_sight
    if obj != ROOT and obj not in known:
        known[obj] = False  # ends the walk if bad origins form a cycle
        place = paths.place_won_by(document, obj)
        known[obj] = place is not None and _is_in_sight(document, place[0])
    return known.get(obj, True)


def _visible(document: Document) -> Iterator[tuple[str, set[str]]]:
    return (item for item in _contested(document).items() if _is_in_sight(document, item[0]))


def count(document: Document) -> int:
    return sum(len(keys) for _, keys in _visible(document))


def find(document: Document) -> list[tuple[Path, Cell]]:
    """Return each conflict's path and values, winner first."""
    locator = Locator(document)
    places = [(obj, key) for obj, keys in _visible(document) for key in keys]
    document.cells.spend(len(places))
    return sorted((locator.of_place(place) or (), document.rivals(*place)) for place in places)


def _no_such_value(wanted: str, where: str) -> NotFound:
    return NotFound(
        f"No value {where} has the id {paths.excerpt(wanted)}; it may be settled already. "
        "`conflicts` lists the current ones."
    )


def rival_container(document: Document, wanted: str) -> str:
    """Return the map or list with this id among the values in conflict."""
    for path, rivals in find(document):
        for fact in rivals[1:]:
            if value_id(fact) == wanted:
                return paths.container(fact[2], path)
    raise _no_such_value(wanted, "that lost a conflict")


def resolve(transaction: Transaction, place: Place, keep: str, path: Path) -> None:
    """Write the kept value anew, so that it survives another device's different choice."""
    claims = transaction.document.claims(*place)
    chosen = next((fact for fact in claims if value_id(fact) == keep), None)
    if chosen is None or chosen[2] == CLEARED:
        raise _no_such_value(keep, f"at {paths.describe(path)}")
    if (obj := linked(chosen[2])) is None:
        transaction.renew(place, chosen[2])
        return
    if obj in transaction.document.outline.moves:
        transaction.clear(place, spare=obj)
    else:
        transaction.clear(place, (LINK, obj), spare=obj)
    transaction.mark(obj)
