"""A value that shows your writes at once, and other people's as soon as that is safe.

The daemon reads a write against its `base` plus this client's later writes. So that is exactly
what the view must be, and two rules keep it so without transforming any operation:

- A write changes the view and leaves the base alone.
- Notifications change only the watch's own copy. Once that copy holds every write of ours, it
  becomes the view and its version becomes the base. Until then, a round trip to the local daemon,
  other people's edits wait.

It does not matter, then, how notifications merge our edits with theirs. A notification's `seq`
usually says that the copy has caught up. If none does (a write that changed nothing or was
refused), we read the value, and the copy has caught up if it is the same.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self, cast

from crdtd.client.clients import AsyncClient, BaseClient, Client
from crdtd.client.errors import DaemonUnreachable, Dropped
from crdtd.client.patch import apply_patch
from crdtd.client.reply import Reply
from crdtd.client.results import Change, Presence, Snapshot
from crdtd.client.watch import Watch
from crdtd.errors import CrdtdError, Invalid, NotFound

OnError = Callable[[CrdtdError, Any], object]


class Live:
    """What `LiveDocument` and `TextBuffer` share."""

    _type: str | None = None  # of the value, when it has to be written whole

    def __init__(self, client: BaseClient, doc: str, path: str, on_error: OnError | None) -> None:
        if not client.name:
            raise Invalid("Live editing needs a named client. Create it with `name=`.")
        self.client, self.doc, self.path = client, doc, path
        self.on_error = on_error
        self.base = ""
        self.closed = False
        self._view: Any = None
        self._copy: Any = None  # the daemon's value, as far as notifications have told us
        self._copy_seq = 0
        self._watch: Watch | None = None
        self._pending: list[Reply[Any]] = []  # writes whose answers we have not handled
        self._written_seq = 0
        self._failed = False  # after a failed write, no `seq` says that the copy has caught up
        self._reading: Reply[Snapshot] | None = None
        self._refusal: CrdtdError | None = None
        self.in_step = False  # the view is the document as of `base`, with nothing on top
        client.pipeline.watch(
            doc, path, track=False, on_change=self._changed, on_presence=self._saw
        ).on_done = self._opened

    @property
    def ready(self) -> bool:
        """Whether the first value has arrived."""
        return self._watch is not None

    @property
    def settled(self) -> bool:
        """Whether all that you did is on disk and shows in the view."""
        return self.in_step

    @property
    def conflicts(self) -> int:
        """How many conflicts the whole document has."""
        return self._watch.conflicts if self._watch else 0

    def close(self) -> None:
        """Stop following. Writes that are on their way still arrive."""
        self.closed = True
        if self._watch and not self._watch.closed:
            self._watch.close()

    def __enter__(self) -> Self:
        """Wait for the first value. The end of the block waits for the writes."""
        cast(Client, self.client).run_until(lambda: self.ready or self.closed)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            cast(Client, self.client).run_until(lambda: failure or self.settled or self.closed)
        finally:
            self.close()

    async def __aenter__(self) -> Self:
        await cast(AsyncClient, self.client).run_until(lambda: self.ready or self.closed)
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        client = cast(AsyncClient, self.client)
        try:
            await client.run_until(lambda: failure or self.settled or self.closed)
        finally:
            self.close()

    def _received(self, change: Change, may_be_ours: bool) -> None:
        """A notification is about to be applied to the copy."""

    def _adopted(self, old: Any, refusal: CrdtdError | None) -> None:
        """The copy has replaced the view `old`. With a `refusal`, it lacks some of our writes."""

    def _saw(self, presence: Presence) -> None:
        """Another client's presence has changed."""

    def _write(self, view: Any, send: Callable[[], Reply[str]]) -> Reply[str] | None:
        """Show `view`, and send the write that leads to it unless the view is about to go."""
        if self.closed or not self.ready:
            raise Invalid("This value is not open. Edit it once it is `ready`, and until `close`.")
        if self._pending and self._pending[-1].error:
            self._collect_answers()  # the daemon's idea of our view has just changed
        reply = None if self._refusal else self._await(send())
        self._view = view
        return reply

    def _await(self, reply: Reply[str]) -> Reply[str]:
        self._pending.append(reply)
        self.in_step, self._reading = False, None
        reply.on_done = self._answered
        return reply

    def _opened(self, reply: Reply[Watch]) -> None:
        if reply.error:
            self.closed = True
            self._report(reply.error, None)
            return
        self._watch = reply.result()
        if self.closed:
            self._watch.close()
            return
        self._copy_seq = self._watch.seq
        whole = {"op": "replace", "path": "", "value": self._watch.value}
        self._changed(Change(self.doc, [whole], self._watch.version, seq=self._copy_seq))

    def _changed(self, change: Change) -> None:
        self._received(change, may_be_ours=change.seq != self._copy_seq)
        self._copy = apply_patch(self._copy, change.ops, self.client.offsets)
        self._copy_seq = change.seq or 0
        self.in_step = False
        self._settle()

    def _answered(self, _: Reply[str]) -> None:
        self._collect_answers()
        self._settle()

    def _collect_answers(self) -> None:
        interrupted = False
        while self._pending and self._pending[0].done:
            reply = self._pending.pop(0)
            self._written_seq = reply.seq or self._written_seq
            self._failed |= reply.error is not None
            if isinstance(reply.error, DaemonUnreachable | Dropped):
                interrupted = True
            else:
                self._refusal = self._refusal or reply.error
        if interrupted and not self._refusal:
            self._write_again()

    def _write_again(self) -> None:
        """Whichever of our writes arrived, the daemon can diff the view against them."""
        try:
            put = self.client.pipeline.put
            self._await(put(self.doc, self._view, path=self.path, base=self.base, type=self._type))
        except DaemonUnreachable as closed:
            self._refusal, self.closed = closed, True

    def _settle(self) -> None:
        if self._pending or self.in_step:
            return
        if self.closed:
            refusal, self._refusal = self._refusal, None
            if refusal:
                self._report(refusal, self._view)
        elif self._watch and not self._failed and self._copy_seq >= self._written_seq:
            self._adopt(self._watch.version)
        elif not self._reading:
            self._reading = self.client.pipeline.read(self.doc, self.path)
            self._reading.on_done = self._compare

    def _compare(self, reply: Reply[Snapshot]) -> None:
        if reply is not self._reading or not self._watch:
            return  # we have written since
        self._reading = None
        self.closed |= self._watch.closed  # as it is when the device has left the space
        if self.closed or isinstance(reply.error, DaemonUnreachable):
            self._settle()
        elif isinstance(reply.error, NotFound):
            if self._copy is None:
                self._adopt(self._watch.version)
        elif reply.result()["value"] == self._copy:
            self._adopt(reply.result()["version"])
        # Otherwise a notification is on its way, and then we look again.

    def _adopt(self, version: str) -> None:
        old, self._view, self.base = self._view, deepcopy(self._copy), version
        self.in_step, self._failed, self._reading, self._written_seq = True, False, None, 0
        refusal, self._refusal = self._refusal, None
        self._adopted(old, refusal)

    def _report(self, error: CrdtdError, unsaved: Any) -> None:
        if not self.on_error:
            raise error
        self.on_error(error, unsaved)
