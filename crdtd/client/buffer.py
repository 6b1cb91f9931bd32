"""The model behind a text editor: a shared text, a selection, others' cursors and undo."""

from collections.abc import Callable
from typing import Any

from crdtd.client import splices
from crdtd.client.clients import BaseClient
from crdtd.client.cursors import Cursor, Cursors
from crdtd.client.live import Live, OnError
from crdtd.client.reply import Reply
from crdtd.client.results import Change, Presence
from crdtd.client.splices import Lineage, Splice, shifted
from crdtd.client.undo import UndoStack
from crdtd.errors import CrdtdError, Invalid, StaleBase


class TextBuffer(Live):
    """A text that several people type in. Offsets count code points, as `str` does.

    `on_change(splices)` tells you how to patch your widget: for the first text, for other people's
    edits, and for undo and redo. Apply them in order; `text` and `selection` are already new.
    `on_cursors()` says that `cursors` changed other than by following an edit.
    With `user`, others see this buffer's selection under that name.
    """

    _type = "text"

    def __init__(
        self,
        client: BaseClient,
        doc: str,
        path: str = "",
        *,
        user: str | None = None,
        on_change: Callable[[list[Splice]], object] | None = None,
        on_cursors: Callable[[], object] | None = None,
        on_error: OnError | None = None,
    ) -> None:
        if client.offsets != "codepoints":
            raise Invalid("A text buffer counts code points. Create its client without `offsets`.")
        super().__init__(client, doc, path, on_error)
        self.on_change = on_change
        self.on_cursors = on_cursors
        self._selection = (0, 0)
        self._cursors = Cursors(self, user, self._cursors_changed)
        self._undo = UndoStack(client.pipeline, doc, lambda error: self._report(error, self.text))
        self._last_edit: Splice | None = None  # while the next one may share its undo step
        self._caret_follows_undo = False
        self._start_from("")

    @property
    def text(self) -> str:
        """Empty while the path holds nothing. The first edit creates the text."""
        return _as_text(self._view)

    @property
    def selection(self) -> tuple[int, int]:
        """Where the selection starts, and the caret, which may come first."""
        return self._selection

    @property
    def caret(self) -> int:
        return self._selection[1]

    @property
    def cursors(self) -> list[Cursor]:
        """Other editors' selections in `text`."""
        size = len(self.text)
        others = self._cursors.others.values()
        return [c._replace(start=min(c.start, size), at=min(c.at, size)) for c in others]

    @property
    def settled(self) -> bool:
        return self.in_step and not self._undo.busy

    def select(self, start: int, caret: int | None = None) -> None:
        """Move the caret, or select from `start` to `caret`."""
        selection = start, start if caret is None else caret
        self._check_range(*sorted(selection))
        if selection != self._selection:
            self._last_edit, self._caret_follows_undo = None, False
            self._move(selection)

    def type(self, text: str) -> None:
        """Replace the selection with `text`, as a key or a paste does."""
        start, end = sorted(self._selection)
        self.splice(start, end - start, text)

    def backspace(self) -> None:
        start, end = sorted(self._selection)
        start = start if start < end else max(start - 1, 0)
        self.splice(start, end - start)

    def update(self, text: str, caret: int) -> None:
        """Take a widget's whole text after one edit. Its caret says where, among equal letters."""
        if text != self.text:
            self.splice(*splices.at_caret(self.text, text, caret))
            self.select(caret)

    def splice(self, at: int, delete: int = 0, insert: str = "") -> None:
        """Edit `text` at once, put the caret after the edit, and send it."""
        self._check_range(at, at + delete)
        if not (delete or insert):
            return
        edit = Splice(at, delete, insert)
        if self._view is None:  # apart from the edit, so that undo leaves the text there
            self._send("", op="ensure", type="text")
        reply = self._send(edit.applied_to(self.text), op="splice", **edit._asdict())
        self._ours.append((edit, reply))
        if reply:
            self._undo.record(reply, joins=_continues(self._last_edit, edit))
        self._last_edit, self._caret_follows_undo = edit, False
        self._cursors.edited([edit])
        self._move((at + len(insert),) * 2)

    def undo(self) -> bool:
        """Take back your last word, paste or run of deletions. False if there is none."""
        self._last_edit, self._caret_follows_undo = None, True
        return self._undo.undo()

    def redo(self) -> bool:
        self._last_edit, self._caret_follows_undo = None, True
        return self._undo.redo()

    def close(self) -> None:
        if not self.closed:
            self._cursors.withdraw()
        super().close()

    def _send(self, text: str, **op: object) -> Reply[str] | None:
        ops = [{"path": self.path, **op}]
        return self._write(text, lambda: self.client.pipeline.apply(self.doc, ops, base=self.base))

    def _check_range(self, start: int, end: int) -> None:
        if not 0 <= start <= end <= len(self.text):
            raise Invalid(
                f"The range {start} to {end} is not within this text of {len(self.text)} "
                "characters. Count code points, from 0."
            )

    def _move(self, selection: tuple[int, int]) -> None:
        self._selection = selection
        self._cursors.moved(selection)

    def _start_from(self, text: str) -> None:
        self._base_text = text
        self._ours: list[tuple[Splice, Reply[str] | None]] = []
        self._notified: list[tuple[Splice, bool]] | None = []  # None once it was replaced whole
        self._authors: set[str | None] = set()

    def _received(self, change: Change, may_be_ours: bool) -> None:
        self._authors.add(change.device)
        for op in change.ops:
            if op["op"] != "splice":
                self._notified = None
            elif self._notified is not None:
                splice = Splice(op["at"], op.get("delete", 0), op.get("insert", ""))
                self._notified.append((splice, may_be_ours))

    def _answered(self, reply: Reply[str]) -> None:
        self._undo.advance()
        super()._answered(reply)

    def _adopted(self, old: Any, refusal: CrdtdError | None) -> None:
        old = _as_text(old)
        edits = self._edits_since(old, exact=not refusal)
        rescued = self._rescue(old) if isinstance(refusal, StaleBase) else []
        undone = self._undo.busy and self._authors == {self.client.device}
        self._follow(edits, undone and self._caret_follows_undo)
        replaced = self._notified is None  # as the first text is, even an empty one
        self._start_from(self.text)
        for edit in rescued:
            self.splice(*edit)
        self._cursors.settled()
        if (edits or rescued or replaced) and self.on_change:
            self.on_change(edits + rescued)
        if refusal and not isinstance(refusal, StaleBase):
            self._report(refusal, old)

    def _edits_since(self, old: str, *, exact: bool) -> list[Splice]:
        if self._notified is None or not exact:
            return splices.between(old, self.text)
        if not self._ours:
            return [splice for splice, _ in self._notified]
        if old == self.text:
            return []
        view, copy = Lineage(len(self._base_text)), Lineage(len(self._base_text))
        for splice, _ in self._ours:
            view.splice(splice)
        for splice, may_be_ours in self._notified:
            copy.splice(splice, foreign=not may_be_ours)
        return splices.others_edits(view, copy, self.text)

    def _rescue(self, old: str) -> list[Splice]:
        """The daemon no longer has our base, so merge what it refused by comparing texts."""
        accepted = text = self._base_text
        for splice, reply in self._ours:
            text = splice.applied_to(text)
            if reply and not reply.error:
                accepted = text
        return splices.merged(accepted, old, self.text)

    def _follow(self, edits: list[Splice], to_last_edit: bool) -> None:
        self._cursors.edited(edits)
        start, caret = (shifted(offset, edits) for offset in self._selection)
        if self._last_edit:
            self._last_edit = self._last_edit._replace(at=self._last_edit.at + caret - self.caret)
        if edits and to_last_edit:
            self._move((edits[-1].at + len(edits[-1].insert),) * 2)
        elif self._notified is None:
            self._move((start, caret))  # our anchors may be in a text that is gone
        else:
            self._selection = start, caret

    def _saw(self, presence: Presence) -> None:
        self._cursors.saw(presence)

    def _cursors_changed(self) -> None:
        if self.on_cursors:
            self.on_cursors()


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _continues(last: Splice | None, edit: Splice) -> bool:
    """Tell whether an edit belongs to the same word, or the same run of deletions, as the last."""
    if last is None or max(len(last.insert), len(edit.insert)) > 1:
        return False
    if not edit.insert:
        return not last.insert and edit.delete == 1 and last.at in (edit.at, edit.at + 1)
    starts_word = last.insert.isspace() and not edit.insert.isspace()
    return not edit.delete and edit.at == last.at + len(last.insert) and not starts_word
