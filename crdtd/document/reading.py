"""Turns facts into the JSON that apps see."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from crdtd.document import paths
from crdtd.document.document import Document
from crdtd.document.paths import Path
from crdtd.errors import Invalid, NotFound, WrongType
from crdtd.lattice import objects
from crdtd.lattice.objects import LINK, LIST, MAP, MAPS, MOVED, TEXT, TYPE_NAMES, Payload, linked
from crdtd.lattice.slots import INITIAL, ROOT_PLACE, TALLY, section
from crdtd.lattice.types import counter, members

_WRAPPED = (tuple, bytes)
_CONTAINER_COST = 10
_CHARACTERS_PER_COST = 1000
MISSING: Any = object()


@dataclass(frozen=True, slots=True)
class Typed:
    """A value with a type that JSON cannot express. Writing it gives that type again."""

    type: str
    value: Any


def read(document: Document, payload: Payload, typed: bool = False) -> Any:
    """Return a payload's JSON value. With `typed`, whatever is not plain JSON is `Typed`."""
    if type(payload) is bytes:
        name, value = "bytes", b64encode(payload).decode()
    elif type(payload) is not tuple:
        return payload
    elif payload[0] == MOVED:
        return read(document, payload[2], typed)
    elif payload[0] != LINK:
        name, value = "lww", read(document, payload[2])
    elif (obj := payload[1]) in document.being_read:
        return None  # only a faulty peer can link a container into itself
    else:
        document.being_read.add(obj)
        try:
            name, value = TYPE_NAMES[obj[0]], _read_object(document, obj, typed)
        finally:
            document.being_read.remove(obj)
        typed = typed and obj[0] not in (MAP, LIST)
    return Typed(name, value) if typed else value


def _read_object(document: Document, obj: str, typed: bool) -> Any:
    kind, cells = obj[0], document.cells
    cells.spend(_CONTAINER_COST)
    if kind in MAPS:
        entries = document.entries(obj)
        return {
            key: read(document, value, typed) if type(value := entries[key]) in _WRAPPED else value
            for key in sorted(entries)
        }
    if kind in objects.SEQUENCES:
        sequence = document.sequence(obj, keep=False)
        if kind == TEXT:
            cells.spend(len(sequence) // _CHARACTERS_PER_COST)
            return "".join(sequence.contents())
        cells.spend(len(sequence) // 4)
        items = chain.from_iterable(sequence.contents())
        return [read(document, item, typed) if type(item) in _WRAPPED else item for item in items]
    if kind in objects.COUNTERS:
        tallies = cells.scan(section(TALLY, obj)).values()
        return counter.value(cells.get(section(INITIAL, obj), ""), tallies)
    index = document.members(obj)
    cells.spend(len(index))
    return [members.element_of(entry[-1]) for entry in index]


def exists(document: Document) -> bool:
    return bool(document.rivals(*ROOT_PLACE))


def no_document(doc: str) -> NotFound:
    return NotFound(f"There is no document {paths.excerpt(doc)}. `crdtd ls` lists those here.")


def get(document: Document, path: Path, typed: bool = False) -> Any:
    """Return the value at a path. Unlike a write, it may lead into a set's elements."""
    if not (rivals := document.rivals(*ROOT_PLACE)):
        raise no_document(document.cells.doc)
    payload = rivals[0][2]
    for depth in range(1, len(path) + 1):
        obj = linked(payload)
        if obj and obj[0] in members.SET_TYPES:
            index = document.members(obj)
            entry = index[paths.list_index(path[:depth], len(index))]
            return _inside(members.element_of(entry[-1]), path, depth + 1)
        if not obj or not (obj[0] in MAPS or obj[0] == LIST):
            raise paths.missing(path[:depth])
        payload = paths.winner(document, paths.place_in(document, obj, path[:depth]), path[:depth])
    return read(document, payload, typed)


def encoded(value: Any) -> msgspec.Raw:
    """Encode a value where it was read, so that a large one stays off the event loop."""
    return msgspec.Raw(msgspec.json.encode(value))


def get_encoded(
    path: Path, with_types: bool, document: Document
) -> tuple[bytes, dict[str, str] | None]:
    value = get(document, path, with_types)
    if not with_types:
        return msgspec.json.encode(value), None
    return msgspec.json.encode(plain(value)), dict(types_in(value, ()))


def is_present(document: Document, path: Path) -> bool:
    try:
        return bool(document.rivals(*paths.find_place(document, path)))
    except (NotFound, Invalid, WrongType):
        return get_or_missing(document, path) is not MISSING  # it may lead into a set


def get_or_missing(document: Document, path: Path) -> Any:
    try:
        return get(document, path)
    except (NotFound, Invalid):
        return MISSING


def _inside(value: Any, path: Path, start: int) -> Any:
    for depth in range(start, len(path) + 1):
        if type(value) is list:
            value = value[paths.list_index(path[:depth], len(value))]
        elif type(value) is dict and path[depth - 1] in value:
            value = value[path[depth - 1]]
        else:
            raise paths.missing(path[:depth])
    return value


def plain(value: Any) -> Any:
    """Strip the types from a typed value."""
    if type(value) is Typed:
        return plain(value.value)
    if type(value) is dict:
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if type(value) is list else value


def types_in(value: Any, path: Path) -> Iterator[tuple[str, str]]:
    """Yield the pointer and type of everything in a typed value that is not plain JSON."""
    if type(value) is Typed:
        yield paths.render(path), value.type
        value = value.value
    if type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            if type(item) in (dict, list, Typed):
                yield from types_in(item, (*path, str(key)))
