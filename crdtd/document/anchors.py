"""Anchors: cursors and references that follow edits, and mean the same on every device."""

import re

from crdtd.document import paths
from crdtd.document.document import Document
from crdtd.document.paths import Locator, Path
from crdtd.errors import Invalid, NotFound, WrongType
from crdtd.lattice import objects
from crdtd.lattice.objects import LIST, TEXT, linked, moved_item
from crdtd.lattice.positions import START, position_key

_FORM = re.compile(r"([A-Za-z0-9_#-]{3,100})(?:@([0-9a-f]{1,28}|end))?")


def anchor(document: Document, path: Path, at: int | None, unit: int) -> str:
    """Anchor an offset of the text or list at a path or, without `at`, the value itself.

    A cursor in a text sticks to the character on its left. In a list it follows the item at `at`.
    """
    place = paths.find_place(document, path)
    payload = paths.winner(document, place, path)
    obj = linked(payload)
    if at is None:
        if found := obj or moved_item(payload):
            return found
        if place[0][:1] == LIST:
            return objects.item_id(place)
        raise WrongType(
            f"{paths.describe(path)} is a scalar in a map, which has no identity but its path. "
            "Anchor the container that holds it."
        )
    if not obj or obj[0] not in objects.SEQUENCES:
        raise WrongType(
            f"{paths.describe(path)} is a {paths.type_name(payload)}. `at` needs a text or a list."
        )
    index = paths.index_at(document, obj, at, unit, path)
    sequence = document.sequence(obj)
    if obj[0] == TEXT:
        return f"{obj}@{position_key(sequence.position_at(index - 1) if index else START)}"
    if index == len(sequence):
        return f"{obj}@end"
    return anchor(document, [*path, str(index)], None, unit)


def locate(document: Document, encoded: str, unit: int) -> tuple[Path, int | None]:
    """Return a cursor's text and offset, a list item's list and index, or a value's path."""
    if not (parsed := _FORM.fullmatch(encoded)):
        raise Invalid(f"{paths.excerpt(encoded)} is no anchor. Pass one that `anchor` returned.")
    obj, cursor = parsed.groups()
    locator = Locator(document)
    if cursor and obj[0] in objects.SEQUENCES and (path := locator.of_object(obj)) is not None:
        sequence = document.sequence(obj)
        if cursor == "end":
            return path, len(sequence)
        if (offset := sequence.index_after(int(cursor, 16), unit)) is not None:
            return path, offset
    elif not cursor and (found := _locate_value(document, locator, obj)):
        return found
    raise NotFound(
        "What the anchor pointed at was removed, or has not reached this device yet. "
        "Try again after the next change, or make a new anchor."
    )


def _locate_value(document: Document, locator: Locator, obj: str) -> tuple[Path, int | None] | None:
    document.settle()
    if obj[0] == objects.ITEM and obj not in document.outline.moves:
        home = objects.item_home(obj)
        is_item = re.fullmatch(r"il[^#]+#[0-9a-f]+", obj)
        path = locator.of_place(home) if is_item and document.rivals(*home) else None
    else:
        path = locator.of_object(obj)
    if path is None:
        return None
    placement = document.outline.placement(obj)
    if placement and placement[2][0][:1] == LIST:
        return path[:-1], int(path[-1])
    return path, None
