"""Undo and redo of one editor's own writes. Other people's later edits stay."""

from collections import deque
from collections.abc import Callable
from functools import partial

from crdtd.client.reply import Reply
from crdtd.client.requests import Requests
from crdtd.errors import CrdtdError

MAX_STEPS = 1000

Step = list[Reply[str]]
"""Writes that are undone together, oldest first. Their reverts are the step that redoes them."""


class UndoStack:
    """A command waits for the answers to earlier ones, which hold the versions to revert."""

    def __init__(self, requests: Requests, doc: str, report: Callable[[CrdtdError], None]) -> None:
        self.done: deque[Step] = deque(maxlen=MAX_STEPS)
        self.undone: deque[Step] = deque(maxlen=MAX_STEPS)
        self._requests = requests
        self._doc = doc
        self._report = report
        self._waiting: deque[tuple[Step, Step]] = deque()  # to revert, and where the reverts go
        self._reverting = False

    @property
    def busy(self) -> bool:
        return self._reverting or bool(self._waiting)

    def record(self, write: Reply[str], *, joins: bool) -> None:
        if joins and self.done:
            self.done[-1].append(write)
        else:
            self.done.append([write])
        self.undone.clear()

    def undo(self) -> bool:
        return self._move(self.done, self.undone)

    def redo(self) -> bool:
        return self._move(self.undone, self.done)

    def advance(self) -> None:
        """Call this when a write is answered."""
        while self._waiting and not self._reverting:
            step, reverts = self._waiting[0]
            if not all(write.done for write in step):
                return
            self._waiting.popleft()
            # The version of a repeated write may be somebody else's, so that write stays.
            versions = [write.result() for write in step if not (write.error or write.repeated)]
            reverts += [self._requests.revert(self._doc, version) for version in reversed(versions)]
            if reverts:
                self._reverting = True
                reverts[-1].on_done = partial(self._reverted, reverts)

    def _move(self, source: deque[Step], target: deque[Step]) -> bool:
        if not source:
            return False
        target.append([])
        self._waiting.append((source.pop(), target[-1]))
        self.advance()
        return True

    def _reverted(self, reverts: Step, _: Reply[str]) -> None:
        self._reverting = False
        self.advance()
        if error := next((revert.error for revert in reverts if revert.error), None):
            self._report(error)
