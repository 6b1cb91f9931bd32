"""For apps that show a value while people edit it: they do the `base` and `seq` bookkeeping.

with Client(name="my-editor") as client, TextBuffer(client, "notes/plan", "/body") as buffer:
    buffer.type("Hello")
"""

from collections.abc import Callable, Sequence
from typing import Any

from crdtd.client.buffer import TextBuffer
from crdtd.client.clients import BaseClient
from crdtd.client.cursors import Cursor
from crdtd.client.live import Live, OnError
from crdtd.client.predict import predict
from crdtd.client.results import Operation
from crdtd.client.splices import Splice
from crdtd.errors import CrdtdError

__all__ = ["Cursor", "LiveDocument", "Splice", "TextBuffer"]


class LiveDocument(Live):
    """A document, or the part of one at `path`. Paths and indexes mean what `value` shows.

    `on_change(value)` runs for the first value, for other people's edits, and when the number of
    conflicts changes. If the daemon refuses a write, `value` goes back to what the daemon has, and
    `on_error(error, unsaved)` gets the value that you had. Without it, `pump` raises the error.
    """

    def __init__(
        self,
        client: BaseClient,
        doc: str,
        path: str = "",
        *,
        on_change: Callable[[Any], object] | None = None,
        on_error: OnError | None = None,
    ) -> None:
        super().__init__(client, doc, path, on_error)
        self.on_change = on_change
        self._announced_conflicts: int | None = None

    @property
    def value(self) -> Any:
        """None while there is none. Every change makes a new value: do not modify it."""
        return self._view

    def apply(self, *ops: Operation) -> None:
        """Apply operations, all or none, to `value` at once and to the document soon."""
        absolute = self._from_root(ops)
        self._write(
            predict(self._view, ops, self.client.offsets),
            lambda: self.client.pipeline.apply(self.doc, absolute, base=self.base),
        )

    def put(self, value: Any, path: str = "") -> None:
        """Make the least change that gives `value` at `path`."""
        self._write(
            predict(self._view, [{"op": "put", "path": path, "value": value}], self.client.offsets),
            lambda: self.client.pipeline.put(
                self.doc, value, path=self.path + path, base=self.base
            ),
        )

    def _from_root(self, ops: Sequence[Operation]) -> list[Operation]:
        return [
            op | {key: self.path + op[key] for key in ("path", "from") if key in op} for op in ops
        ]

    def _adopted(self, old: Any, refusal: CrdtdError | None) -> None:
        recounted = self._announced_conflicts != self.conflicts
        self._announced_conflicts = self.conflicts
        if self.on_change and (recounted or old != self._view):
            self.on_change(self._view)
        if refusal:
            self._report(refusal, old)
