"""The requests that write to a document, as the socket carries them."""

from dataclasses import dataclass
from pickle import PickleBuffer
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from crdtd.document import paths, reading
from crdtd.document.building import TOO_MANY_DIGITS
from crdtd.document.editor import Editor
from crdtd.document.operations import Operation, Splice
from crdtd.document.put import put
from crdtd.document.reading import Typed
from crdtd.errors import Invalid, TooLarge
from crdtd.lattice.slots import ROOT_PLACE
from crdtd.lattice.widths import CODE_POINTS, measure, width_of

Seq = Annotated[int, Meta(ge=1, le=1 << 53)]


class Write(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    doc: str
    base: str | None = None
    seq: Seq | None = None

    def run(self, editor: Editor) -> None:
        raise NotImplementedError


class Apply(Write, kw_only=True):
    ops: list[Operation]
    parents: bool = False

    def run(self, editor: Editor) -> None:
        editor.parents = self.parents
        if not self.ops:
            editor.start_document()
        for operation in self.ops:
            operation.run(editor)


class Put(Write, kw_only=True):
    value: Any
    path: str = ""
    type: str | None = None

    def run(self, editor: Editor) -> None:
        value = self.value if self.type is None else Typed(self.type, self.value)
        put(editor, paths.parse(self.path), value)


class Delete(Write, kw_only=True):
    def run(self, editor: Editor) -> None:
        if not reading.exists(editor.document):
            raise reading.no_document(self.doc)
        editor.transaction.remove(ROOT_PLACE)


@dataclass
class Encoded:
    """A huge request, which only the process that runs it decodes."""

    shape: type[Write]
    params: PickleBuffer

    def __call__(self, editor: Editor) -> None:
        try:
            request = msgspec.json.decode(self.params, type=self.shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            check_digits(error)
            raise Invalid(f"Bad parameters: {str(error)[:300]}. See `rpc.discover`.") from error
        request.run(editor)


def check_digits(error: Exception) -> None:
    """The decoder refuses a very long integer before our own limit can."""
    if str(error).startswith("Integer value out of range"):
        raise TooLarge(TOO_MANY_DIGITS) from error


def fuse_keystrokes(requests: list[Apply], start: int, unit: int) -> tuple[int, Splice | None]:
    """Return how many requests from `start` on just keep typing or erasing, and their one splice.

    It gives the same facts as they would one by one, and fails if any of them would.
    """
    first = requests[start].ops[0] if len(requests[start].ops) == 1 else None
    if type(first) is not Splice or isinstance(first.insert, list):
        return 1, None
    path, at, delete, typed = first.path, first.at, first.delete, [first.insert or ""]
    typing = bool(first.insert)
    if not typing and unit != CODE_POINTS:
        return 1, None  # one of them might split a character
    cursor, stop = at + measure(width_of(typed[0]), unit), start + 1
    for request in map(requests.__getitem__, range(stop, len(requests))):
        if len(ops := request.ops) != 1 or type(op := ops[0]) is not Splice or op.path != path:
            break
        text = op.insert
        if typing and op.at == cursor and not op.delete and type(text) is str:
            typed.append(text)
            cursor += len(text) if unit == CODE_POINTS else measure(width_of(text), unit)
        elif not typing and text == first.insert and at in (op.at, op.at + op.delete):
            at, delete = op.at, delete + op.delete
        else:
            break
        stop += 1
    return stop - start, Splice(path, at, delete, "".join(typed) if typing else first.insert)
