"""Works out what some writes changed, as operations that a watcher can apply in order."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from crdtd.document import conflicts, paths, reading
from crdtd.document.document import Before, Document
from crdtd.document.paths import Locator
from crdtd.document.sequences import Block
from crdtd.lattice import objects, runs
from crdtd.lattice.facts import Fact
from crdtd.lattice.objects import LINK, LIST, TEXT, Payload, linked
from crdtd.lattice.positions import block_key, block_start
from crdtd.lattice.slots import ROOT
from crdtd.lattice.types import members, register
from crdtd.lattice.widths import measure, width_of

_ABSENT: Any = object()


class Step(NamedTuple):
    """One operation. Its value stays a payload until some watcher needs it."""

    op: str
    path: tuple[str, ...]
    payload: Payload = None
    shifts: bool = False
    """Whether it changes the indexes of its later siblings."""


class Element(NamedTuple):
    """A set's element, in place of a payload."""

    key: str


class Splices(NamedTuple):
    """A text's changes, as `(width before, width deleted, insertion)`, in place of a payload."""

    obj: str
    edits: list[tuple[int, int, str]]


def record(document: Document) -> Before:
    """Start recording a document's writes. Set its `before` to None to stop."""
    document.settle()  # or earlier moves would count as news
    document.before = Before(conflicts=conflicts.count(document))
    return document.before


def steps(document: Document, before: Before) -> list[Step]:
    """Return the steps from `before` to the present, outer containers first.

    Within a container they run left to right, so every index is one of the present state.
    """
    document.settle()
    changes: defaultdict[str, dict[Any, tuple[Payload, Payload]]] = defaultdict(dict)
    blocks: defaultdict[str, dict[str, Block]] = defaultdict(dict)
    for (obj, key), block in before.blocks.items():
        blocks[obj][key] = block
    for obj in blocks:
        if obj[0] == LIST:
            changes[obj] = _content_changes(document, obj, blocks[obj])
    for (obj, key), fact in before.places.items():
        _note_place(document, obj, key, fact, blocks.get(obj, {}), changes[obj])
    for (obj, key), was in before.members.items():
        changes[obj][key] = was, None
    arrived = [
        target
        for changed in changes.values()
        for old, new in changed.values()
        if (target := linked(new)) and target != linked(old)
    ]
    locator = Locator(document, hidden=arrived)  # these are sent whole
    located = [
        (len(path) if obj else -1, path, obj)
        for obj in {*changes, *blocks, *before.counters}
        if (path := locator.of_object(obj) if obj else ()) is not None
    ]
    found: list[Step] = []
    resent: set[tuple[str, ...]] = set()
    for _, path, obj in sorted(located):
        if resent and any(path[:depth] in resent for depth in range(len(path))):
            continue
        if _lost_its_bearings(document, obj, changes[obj], blocks[obj]):
            resent.add(path)
            found.append(Step("replace", path, (LINK, obj)))
        else:
            found += _steps_in(document, obj, path, changes[obj], blocks[obj])
    return found


def _lost_its_bearings(
    document: Document,
    obj: str,
    changes: dict[Any, tuple[Payload, Payload]],
    blocks: dict[str, Block],
) -> bool:
    """Tell whether collection took anchors that would be needed to say where things changed."""
    for key, old in blocks.items():
        start = block_start(key)
        gone = runs.mask(old.anchors) & ~runs.mask(document.sequences.block(obj, key).anchors)
        if gone and (
            gone & old.shown()
            or document.sequence(obj).has_strays
            or any(
                changes.get(start + offset, (_ABSENT,))[0] is not _ABSENT
                for first, stop in runs.stretches(gone)
                for offset in range(first, stop)
            )
        ):
            return True
    return False


def _content_changes(
    document: Document, obj: str, blocks: dict[str, Block]
) -> dict[Any, tuple[Payload, Payload]]:
    changes = {}
    for key, old in blocks.items():
        new, start = document.sequences.block(obj, key), block_start(key)
        was, now = old.shown(), new.shown()
        document.cells.spend((was ^ now).bit_count())
        for _, _, offset, _, items in runs.select(old.content, was & ~now):
            changes.update({at: (item, _ABSENT) for at, item in enumerate(items, start + offset)})
        for _, _, offset, _, items in runs.select(new.content, now & ~was):
            changes.update({at: (_ABSENT, item) for at, item in enumerate(items, start + offset)})
    return changes


def _note_place(
    document: Document,
    obj: str,
    key: str,
    winner: Fact | None,
    blocks: dict[str, Block],
    changes: dict[Any, tuple[Payload, Payload]],
) -> None:
    rivals = document.rivals(obj, key)
    old, new = winner[2] if winner else _ABSENT, rivals[0][2] if rivals else _ABSENT
    if obj[:1] != LIST:
        changes[key] = old, new
        return
    position = int(key, 16)
    block = blocks.get(block_key(position)) or document.sequences.block(obj, block_key(position))
    if old is _ABSENT:
        for fact in block.item_at(position % runs.BLOCK):
            old = fact[2]
    changes[position] = old, new


def _step(path: tuple[str, ...], old: Payload, new: Payload, in_list: bool) -> Iterator[Step]:
    if new is _ABSENT:
        if old is not _ABSENT:
            yield Step("remove", path, None, in_list)
    elif old is _ABSENT:
        yield Step("add", path, new, in_list)
    elif register.identity(objects.unwrapped(old)) != register.identity(objects.unwrapped(new)):
        yield Step("replace", path, new)


def _steps_in(
    document: Document,
    obj: str,
    path: tuple[str, ...],
    changes: dict[Any, tuple[Payload, Payload]],
    blocks: dict[str, Block],
) -> Iterator[Step]:
    kind = obj[:1]
    if obj == ROOT or kind in objects.MAPS:
        for key in sorted(changes):
            yield from _step((*path, key) if obj else path, *changes[key], in_list=False)
    elif kind == LIST:
        sequence = document.sequence(obj)
        ranked = sorted(
            (sequence.index_before(position), new is not _ABSENT, position)
            for position, (_, new) in changes.items()
        )
        for index, _, position in ranked:
            yield from _step((*path, str(index)), *changes[position], in_list=True)
    elif kind == TEXT:
        if edits := _text_edits(document, obj, blocks):
            yield Step("splice", path, Splices(obj, edits))
    elif kind in objects.COUNTERS:
        yield Step("replace", path, (LINK, obj))
    else:
        index_of_set = document.members(obj)
        for entry in sorted(map(members.order, changes)):
            index = bisect_left(index_of_set, entry)
            present = index_of_set[index : index + 1] == [entry]
            if present != changes[entry[-1]][0]:
                op = "add" if present else "remove"
                yield Step(op, (*path, str(index)), Element(entry[-1]), True)


def _text_edits(
    document: Document, obj: str, blocks: dict[str, Block]
) -> list[tuple[int, int, str]]:
    sequence = document.sequence(obj)
    found = []
    for key, old in blocks.items():
        new = document.sequences.block(obj, key)
        was, now = old.shown(), new.shown()
        for inserted, cell, bits in (
            (False, old.content, was & ~now),
            (True, new.content, now & ~was),
        ):
            for _, _, offset, length, text in runs.select(cell, bits):
                start = block_start(key) + offset
                for position, count, before in sequence.spans(start, length):
                    found.append((before, inserted, text[position - start :][:count]))
    edits: list[tuple[int, int, list[str]]] = []
    end = None
    for before, inserted, text in sorted(found):
        if before != end:
            edits.append((before, 0, []))
        at, deleted, insertions = edits[-1]
        if inserted:
            insertions.append(text)
        else:
            edits[-1] = at, deleted + width_of(text), insertions
        end = before + inserted * width_of(text)
    return [(at, deleted, "".join(insertions)) for at, deleted, insertions in edits]


def replaces(step: Step, watched: tuple[str, ...]) -> bool:
    """Tell whether a step may put another value, or none, at the watched path."""
    depth = len(step.path)
    if depth > len(watched):
        return False
    if step.shifts and step.path[:-1] == watched[: depth - 1]:
        index = watched[depth - 1]
        return (
            index.isascii()
            and index.isdecimal()
            and len(index) < 19
            and int(step.path[-1]) <= int(index)
        )
    return step.op != "splice" and step.path == watched[:depth]


def render(
    document: Document, all_steps: list[Step], watched: tuple[str, ...], unit: int | None
) -> list[dict[str, Any]]:
    """Return the steps below a path as JSON. Without a `unit` for splices, texts are replaced."""
    ops: list[dict[str, Any]] = []
    depth = len(watched)
    for op, path, payload, _ in all_steps:
        if path[:depth] != watched:
            continue
        pointer = paths.render(path[depth:])
        if op == "remove":
            ops.append({"op": op, "path": pointer})
        elif op != "splice":
            is_element = type(payload) is Element
            value = (
                members.element_of(payload.key) if is_element else reading.read(document, payload)
            )
            ops.append({"op": op, "path": pointer, "value": value})
        elif unit is None:
            value = reading.read(document, (LINK, payload.obj))
            ops.append({"op": "replace", "path": pointer, "value": value})
        else:
            ops += [
                {
                    "op": op,
                    "path": pointer,
                    "at": measure(at, unit),
                    "delete": measure(deleted, unit),
                    "insert": text,
                }
                for at, deleted, text in payload.edits
            ]
    return ops
