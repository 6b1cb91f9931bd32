"""The operations of `apply`: RFC 6902, and those for counters, sequences, sets and conflicts."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta

from crdtd.document import building, conflicts, moving, paths, reading
from crdtd.document.editor import Editor
from crdtd.document.paths import Path, describe
from crdtd.document.reading import Typed
from crdtd.errors import Invalid, TestFailed, WrongType
from crdtd.lattice import objects
from crdtd.lattice.objects import LIST, linked
from crdtd.lattice.slots import ROOT_PLACE, Place
from crdtd.lattice.types import members

Offset = Annotated[int, Meta(ge=0)]


def _wrong_type(path: Path, payload: Any, wanted: str, example: str) -> WrongType:
    return WrongType(
        f"{describe(path)} is a {paths.type_name(payload)}, not a {wanted}. To make it one, "
        f'`replace` it with "type": "{example}" (`crdtd set --type {example}`).'
    )


class _Operation(msgspec.Struct, tag_field="op", tag=str.lower, omit_defaults=True, gc=False):
    path: str


class Add(_Operation):
    value: Any
    type: str | None = None

    def run(self, editor: Editor) -> None:
        value = self.value if self.type is None else Typed(self.type, self.value)
        editor.add(paths.parse(self.path), value)


class Replace(_Operation):
    value: Any
    type: str | None = None

    def run(self, editor: Editor) -> None:
        path = paths.parse(self.path)
        value = self.value if self.type is None else Typed(self.type, self.value)
        editor.overwrite(editor.occupied(path) if path else ROOT_PLACE, value, len(path))


class Remove(_Operation):
    def run(self, editor: Editor) -> None:
        editor.transaction.remove(editor.occupied(paths.parse(self.path)))


class Test(_Operation):
    __test__ = False
    value: Any

    def run(self, editor: Editor) -> None:
        path = paths.parse(self.path)
        editor.start_document()
        found = reading.get_or_missing(editor.document, path)
        if not _equal(found, self.value):
            what = "is missing" if found is reading.MISSING else "holds another value"
            raise TestFailed(f"The test failed: {describe(path)} {what}. Read it, then try again.")


def _equal(left: Any, right: Any) -> bool:
    """Compare as RFC 6902 does: 1 equals 1.0, but not true."""
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    if type(left) is list and type(right) is list:
        return len(left) == len(right) and all(map(_equal, left, right))
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


class _Transfer(_Operation):
    origin: str = msgspec.field(name="from")
    source: str | None = None
    """The id of a value in a conflict, to which `from` is then relative."""

    def _source_place(self, editor: Editor, origin: Path) -> Place:
        if self.source is None:
            return editor.occupied(origin)
        if not origin:
            raise Invalid("With `source`, `from` must lead inside it. To keep it all, `resolve`.")
        inside = conflicts.rival_container(editor.document, self.source)
        place = paths.find_place(editor.document, origin, inside)
        paths.winner(editor.document, place, origin)
        return place


class Copy(_Transfer):
    def run(self, editor: Editor) -> None:
        origin, document = paths.parse(self.origin), editor.document
        editor.start_document()
        if self.source is None:
            value = reading.get(document, origin, typed=True)
        else:
            payload = paths.winner(document, self._source_place(editor, origin), origin)
            value = reading.read(document, payload, typed=True)
        editor.add(paths.parse(self.path), value)


class Move(_Transfer):
    def run(self, editor: Editor) -> None:
        origin, path = paths.parse(self.origin), paths.parse(self.path)
        document = editor.document
        source = self._source_place(editor, origin)
        if self.source is None:
            if origin == path:
                return
            if origin == path[: len(origin)]:
                raise Invalid(f"{describe(origin)} cannot move into itself. Pick another path.")
            path = _as_before_removal(editor, origin, source, path)
        if len(path) > len(origin) or self.source:
            value = reading.read(document, paths.winner(document, source, origin))
            building.check_nesting(value, len(path))
        target = ROOT_PLACE
        if path:
            target = editor.container(path[:-1]), path[-1]
            if target[0][0] == LIST:
                index = paths.list_index(path, len(document.sequence(target[0])), inserting=True)
                target = moving.open_place(editor.transaction, target[0], index)
        if target != source:
            moving.move(editor.transaction, source, target)


def _as_before_removal(editor: Editor, origin: Path, source: Place, path: list[str]) -> list[str]:
    """RFC 6902 reads the target after removing the source, which shifts a list that both cross."""
    depth = len(origin) - 1
    if source[0][:1] != LIST or len(path) <= depth or path[:depth] != origin[:depth]:
        return path
    remaining = len(editor.document.sequence(source[0])) - 1
    index = paths.list_index(path[: depth + 1], remaining, inserting=len(path) == depth + 1)
    return [*path[:depth], str(index + (index >= int(origin[-1]))), *path[depth + 1 :]]


class Ensure(_Operation, forbid_unknown_fields=True):
    type: str | None = None
    value: Any = UNSET

    def run(self, editor: Editor) -> None:
        path = paths.parse(self.path)
        if self.value is UNSET:
            value: Any = building.empty(self.type or "map")
        else:
            value = self.value if self.type is None else Typed(self.type, self.value)
        building.kind_of(value)
        payload = editor.named(path, value)
        if self.type is not None and paths.type_name(payload) != self.type:
            raise _wrong_type(path, payload, self.type, self.type)


class Incr(_Operation, forbid_unknown_fields=True):
    by: int = 1

    def run(self, editor: Editor) -> None:
        path = paths.parse(self.path)
        payload = editor.named(path, Typed("counter", 0))
        if not (obj := linked(payload)) or obj[0] not in objects.COUNTERS:
            raise _wrong_type(path, payload, "counter", "counter")
        building.check_growth(obj[0], self.by)
        editor.transaction.increment(obj, self.by)


class Splice(_Operation, forbid_unknown_fields=True):
    at: Offset
    delete: Offset = 0
    insert: str | list[Any] | None = None

    def run(self, editor: Editor) -> None:
        path, into_list = paths.parse(self.path), type(self.insert) is list
        payload = editor.named(path, [] if into_list else Typed("text", ""))
        if not (obj := linked(payload)) or obj[0] not in objects.SEQUENCES:
            raise _wrong_type(path, payload, "text or list", "list" if into_list else "text")
        if self.insert is not None and into_list != (obj[0] == LIST):
            shape = "an array" if obj[0] == LIST else "a string"
            raise WrongType(f"{describe(path)} is a {paths.type_name(payload)}. Insert {shape}.")
        start = paths.index_at(editor.document, obj, self.at, editor.unit, path)
        if self.delete:
            stop = paths.index_at(editor.document, obj, self.at + self.delete, editor.unit, path)
            editor.transaction.delete(obj, start, stop - start)
        if self.insert and isinstance(self.insert, list):
            building.check_nesting(self.insert, len(path))
            building.insert(editor.transaction, obj, start, self.insert)
        elif self.insert:
            editor.transaction.insert(obj, start, self.insert)


class _Membership(_Operation, forbid_unknown_fields=True):
    value: Any

    def _change(self, editor: Editor, path: Path, payload: Any, present: bool) -> None:
        if not (obj := linked(payload)) or obj[0] not in members.SET_TYPES:
            raise _wrong_type(path, payload, "set", "set")
        building.check_nesting(self.value, len(path) + 1)
        editor.transaction.set_member(obj, members.key_of(self.value), present)


class Include(_Membership):
    def run(self, editor: Editor) -> None:
        path = paths.parse(self.path)
        self._change(editor, path, editor.named(path, Typed("set", [])), True)


class Exclude(_Membership):
    def run(self, editor: Editor) -> None:
        path = paths.parse(self.path)
        self._change(
            editor, path, paths.winner(editor.document, editor.occupied(path), path), False
        )


class Resolve(_Operation, forbid_unknown_fields=True):
    keep: str

    def run(self, editor: Editor) -> None:
        path = paths.parse(self.path)
        conflicts.resolve(editor.transaction, editor.occupied(path), self.keep, path)


Operation = (
    Add
    | Replace
    | Remove
    | Test
    | Copy
    | Move
    | Ensure
    | Incr
    | Splice
    | Include
    | Exclude
    | Resolve
)
