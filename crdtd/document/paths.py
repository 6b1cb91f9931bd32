"""JSON Pointers (RFC 6901), and finding the places that they name."""

import re
from collections.abc import Iterable, Sequence

from crdtd.document.document import Document, shown
from crdtd.errors import Invalid, NotFound, TooLarge, WrongType
from crdtd.lattice import objects
from crdtd.lattice.objects import LIST, MAPS, TEXT, Payload, linked
from crdtd.lattice.outline import place_of
from crdtd.lattice.positions import position_key
from crdtd.lattice.slots import ROOT, ROOT_PLACE, Place
from crdtd.lattice.types import lww
from crdtd.lattice.widths import CODE_POINTS

Path = Sequence[str]

MAX_DEPTH = 128
_BAD_ESCAPE = re.compile("~(?![01])")
_INDEX = re.compile("0|[1-9][0-9]{0,17}")


def parse(pointer: str) -> list[str]:
    first, *tokens = pointer.split("/")
    if first:
        raise Invalid(f"The path {excerpt(pointer)} must be empty or start with '/', as in '/a/0'.")
    if "~" not in pointer:
        return tokens
    if _BAD_ESCAPE.search(pointer):
        raise Invalid(f"The path {excerpt(pointer)} has a stray '~'. Write '~0' for ~, '~1' for /.")
    return [token.replace("~1", "/").replace("~0", "~") for token in tokens]


def render(path: Iterable[str]) -> str:
    return "".join(["/" + token.replace("~", "~0").replace("/", "~1") for token in path])


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 200 else text[:200] + "...")


def describe(path: Path) -> str:
    return excerpt(render(path)) if path else "the document's root"


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TooLarge(f"A document may nest {MAX_DEPTH} levels deep. Flatten the value.")


def type_name(payload: Payload) -> str:
    if obj := linked(payload):
        return objects.TYPE_NAMES[obj[0]]
    if lww.is_stamped(payload):
        return "lww"
    kind = type(objects.unwrapped(payload))
    names = {bytes: "bytes", str: "plain string", bool: "boolean", type(None): "null"}
    return names.get(kind, "plain number")


def missing(path: Path) -> NotFound:
    return NotFound(f"Nothing is at {describe(path)}. Check the path, or create it first.")


def list_index(path: Path, length: int, *, inserting: bool = False) -> int:
    """Read the last token of a path as an index into a list of this length."""
    token = path[-1]
    if token != "-" and not _INDEX.fullmatch(token):
        raise Invalid(
            f"{describe(path)} is inside a list, so it must end with an index such as 0, "
            "or with '-' to append."
        )
    index = length if token == "-" else int(token)
    if index >= length + inserting:
        raise NotFound(
            f"{describe(path)} is past the end of a list of {length}. Use a lower index."
        )
    return index


def index_at(document: Document, obj: str, offset: int, unit: int, path: Path) -> int:
    """Convert a client's offset into a list or text to an index."""
    sequence = document.sequence(obj)
    unit = unit if obj[0] == TEXT else CODE_POINTS
    if offset > (length := sequence.length(unit)):
        raise Invalid(
            f"Offset {offset} is past the end of {describe(path)}, whose length is {length}. "
            "If it may have changed since you read it, pass that version as `base`."
        )
    try:
        return sequence.index_of(offset, unit)
    except UnicodeDecodeError as error:
        raise Invalid(
            f"Offset {offset} of {describe(path)} is inside a character. "
            "Count in the unit that `hello` chose with `offsets`."
        ) from error


def place_in(document: Document, obj: str, path: Path) -> Place:
    """Return the place that a path's last token names in its container."""
    if obj[0] == LIST:
        sequence = document.sequence(obj)
        return obj, position_key(sequence.position_at(list_index(path, len(sequence))))
    return obj, path[-1]


def container(payload: Payload, path: Path) -> str:
    """Return the map or list that stands at a path."""
    obj = linked(payload)
    if obj and (obj[0] in MAPS or obj[0] == LIST):
        return obj
    raise WrongType(
        f"{describe(path)} is a {type_name(payload)}, so no path leads inside it. "
        "Change it as a whole, or with its own operation (splice, incr, include or exclude)."
    )


def winner(document: Document, place: Place, path: Path) -> Payload:
    if rivals := document.rivals(*place):
        return rivals[0][2]
    raise missing(path)


def find_place(document: Document, path: Path, inside: str = ROOT) -> Place:
    """Return the place that a path names, from the root or `inside` some container."""
    place = ROOT_PLACE
    for depth in range(len(path)):
        above = path[:depth]
        obj = inside if inside and not depth else container(winner(document, place, above), above)
        place = place_in(document, obj, path[: depth + 1])
    return place


def token_of(document: Document, place: Place) -> str:
    obj, key = place
    if obj[:1] != LIST:
        return key
    return str(document.sequence(obj).index_before(int(key, 16)))


def place_won_by(document: Document, obj: str) -> Place | None:
    """Return where an object stands, unless it is removed or lost a conflict there."""
    document.settle()
    if placement := document.outline.placement(obj):
        place = shown(place_of(placement))
        rivals = document.rivals(*place)
        if rivals and obj in (linked(rivals[0][2]), objects.moved_item(rivals[0][2])):
            return place
    return None


class Locator:
    """Finds objects' paths, remembering them. Use it only while the document does not change."""

    def __init__(self, document: Document, hidden: Iterable[str] = ()) -> None:
        self._document = document
        self._paths: dict[str, tuple[str, ...] | None] = dict.fromkeys(hidden)

    def of_object(self, obj: str) -> tuple[str, ...] | None:
        """Return None if the object, or one above it, is removed or lost a conflict."""
        if obj not in self._paths:
            self._paths[obj] = None  # ends the walk if bad origins form a cycle
            if place := place_won_by(self._document, obj):
                self._paths[obj] = self.of_place(place)
        return self._paths[obj]

    def of_place(self, place: Place) -> tuple[str, ...] | None:
        if place[0] == ROOT:
            return ()
        above = self.of_object(place[0])
        return None if above is None else (*above, token_of(self._document, place))
