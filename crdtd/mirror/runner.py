"""Waits for files or documents to change, and reconciles each one that did."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from crdtd.client import Client, DaemonUnreachable
from crdtd.errors import CrdtdError, Recovering, StorageError
from crdtd.mirror import forgetting
from crdtd.mirror.documents import Documents
from crdtd.mirror.errors import Busy, Missing, Paused, Undecided, Unsettled
from crdtd.mirror.formats import format_of
from crdtd.mirror.reconciler import Keep, Reconciler
from crdtd.mirror.state import State
from crdtd.mirror.targets import MARKER, Folder, Target, is_skipped, is_usable
from crdtd.mirror.watching import FileWatcher

GRACE_SECONDS = 1.0  # a save may leave a file missing, empty or open for this long
QUICKEST_RETRY_SECONDS = 0.005
DISK_RETRY_SECONDS = 5.0
REDIAL_SECONDS = 0.25
LONGEST_TIMER_SECONDS = 3600.0  # the wall clock may jump, or the machine sleep


@dataclass
class Trouble:
    kind: type[Exception]
    since: float
    told: str = ""


class Mirror:
    """`keep` settles the files that are paused at the start. `tell` takes a line for the user."""

    def __init__(
        self, target: Target, state: State, tell: Callable[[str], None], keep: Keep | None
    ) -> None:
        self.troubles: dict[str, Trouble] = {}  # by name
        self._target = target
        self._state = state
        self._tell = tell
        self._keep = keep
        self._due: dict[str, float] = {}
        self._last_vanished = self._retry_forgetting = 0.0
        self._started = False

    def run_once(self) -> None:
        """Reconcile everything, allowing saves in progress their time, and return."""
        with Client(reconnect=0) as client:
            documents = self._begin(client)
            while any(not trouble.told for trouble in self.troubles.values()):
                time.sleep(self._idle_seconds() or 0)
                self._work(documents)

    def run(self) -> None:
        """Go on for ever, also through restarts of the daemon."""
        with contextlib.closing(FileWatcher(self._target)) as watcher:
            complained = False
            while True:
                try:
                    with Client(reconnect=0) as client:
                        documents = self._begin(client)
                        self._tell(f"Mirroring {documents.full_name('')} in {self._target.root}.")
                        complained = False
                        self._follow(client, documents, watcher)
                except (DaemonUnreachable, Recovering) as error:
                    if not complained:
                        self._tell(f"{error} Saves are merged once it answers.")
                    complained = True
                    self._forget_if_due()
                    time.sleep(REDIAL_SECONDS)

    def _begin(self, client: Client) -> Documents:
        target = self._target
        documents = Documents(client, self._state, target.space, target.prefix)
        documents.watch(lambda name: self._schedule([name]), everything=target.is_folder)
        documents.check_store()
        documents.resume()
        if isinstance(target, Folder):
            self._claim(target)
        self._rescan(documents)
        self._work(documents)
        self._keep, self._started = None, True
        return documents

    def _claim(self, folder: Folder) -> None:
        """Mark a new folder. One that has lost its marker starts afresh only on request."""
        names = self._state.names()
        if not folder.is_marked() and (self._keep or not names):
            with self._state.transaction():
                for name in names:
                    self._state.forget(name)
            folder.mark()

    def _follow(self, client: Client, documents: Documents, watcher: FileWatcher) -> None:
        while True:
            client.pump()
            if not client.connected:
                raise DaemonUnreachable("The daemon closed the connection.")
            if paths := watcher.wait(client.fileno(), self._idle_seconds()):
                self._note_changes(paths, documents)
            self._work(documents)

    def _note_changes(self, paths: set[Path | None], documents: Documents) -> None:
        folder = self._target
        if not isinstance(folder, Folder):
            self._schedule([""])
            return
        names = {folder.name_of(path) if path else MARKER for path in paths}
        if MARKER in names:
            self._rescan(documents)
            return
        for name in names - {""}:
            if name in self.troubles or folder.holds_file(name):
                self._schedule([name])
            self._schedule([other for other in self.troubles if name.startswith(f"{other}/")])
            # A subfolder comes and goes with one event for all that it holds.
            self._schedule(folder.names(name))
            if is_usable(name):
                self._schedule([name] if self._state.record(name) else [])
                self._schedule(self._state.names(f"{name}/"))

    def _rescan(self, documents: Documents) -> None:
        if isinstance(self._target, Folder):
            self._schedule([*self._target.names(), *documents.names(), *self._state.names()])
            self._schedule(list(self.troubles))
        else:
            self._schedule([""])

    def _schedule(self, names: Iterable[str]) -> None:
        self._due.update((name, 0.0) for name in names if not is_skipped(name))

    def _idle_seconds(self) -> float | None:
        now = time.monotonic()
        forget = max(forgetting.seconds_until_due(self._state), self._retry_forgetting - now)
        seconds = min(forget, min(self._due.values(), default=math.inf) - now)
        return None if seconds == math.inf else min(max(0, seconds), LONGEST_TIMER_SECONDS)

    def _forget_if_due(self) -> None:
        if forgetting.seconds_until_due(self._state) <= 0:
            try:
                forgetting.forget_deleted(self._state)
            except StorageError:
                self._retry_forgetting = time.monotonic() + DISK_RETRY_SECONDS

    def _work(self, documents: Documents) -> None:
        self._forget_if_due()
        if not self._folder_is_there():
            self._due.clear()
        now = time.monotonic()
        for name in [name for name, due in self._due.items() if due <= now]:
            del self._due[name]
            try:
                self._reconcile(name, documents)
            except DaemonUnreachable:
                raise
            except (CrdtdError, OSError, RecursionError) as error:
                if isinstance(error, Undecided) and not (self._target.is_folder or self._started):
                    raise Undecided(f"{self._target.root} {error}") from None
                self._pause(name, error)
            else:
                self._resume(name)

    def _folder_is_there(self) -> bool:
        if not isinstance(self._target, Folder):
            return True
        if self._target.is_marked():
            if self.troubles.pop(MARKER, None):
                self._tell(f"{self._target.root} is back.")
            return True
        if MARKER not in self.troubles:
            message = (
                f"Paused: {self._target.root} is missing, or has lost its {MARKER} file. Nothing "
                "is deleted. Mount it or put it back, or start afresh with --keep doc."
            )
            self._tell(message)
            self.troubles = {MARKER: Trouble(Paused, time.monotonic(), message)}
        return False

    def _reconcile(self, name: str, documents: Documents) -> None:
        def tell(message: str) -> None:
            self._tell(f"{self._label(name)} {message}")

        documents.resume()
        path = self._target.path(name)
        format = format_of(path, self._target.root / name)
        reconciler = Reconciler(name, path, format, self._state, documents, tell)
        try:
            reconciler.sync(removable=self._target.is_folder)
        except (Busy, DaemonUnreachable):
            raise
        except CrdtdError as error:
            if self._keep and reconciler.overrule(self._keep):
                return
            if not (isinstance(error, Missing) and self._is_deleted(name)):
                raise
            reconciler.delete()

    def _is_deleted(self, name: str) -> bool:
        """Wait for a lull, since a folder that is being removed loses its files one by one."""
        trouble = self.troubles.get(name)
        return (
            isinstance(self._target, Folder)
            and trouble is not None
            and trouble.kind is Missing
            and time.monotonic() >= self._last_vanished + GRACE_SECONDS
            and self._target.is_marked()
        )

    def _pause(self, name: str, error: Exception) -> None:
        now = time.monotonic()
        trouble = self.troubles.get(name)
        if trouble is None or trouble.kind is not type(error):
            trouble = self.troubles[name] = Trouble(
                type(error), now, trouble.told if trouble else ""
            )
            if isinstance(error, Missing):
                self._last_vanished = now
        if isinstance(error, Missing) and self._target.is_folder:
            self._due[name] = self._last_vanished + GRACE_SECONDS
            return
        waited = now - trouble.since
        if isinstance(error, Busy):
            self._due[name] = now + min(max(waited / 2, QUICKEST_RETRY_SECONDS), GRACE_SECONDS)
        elif isinstance(error, OSError | StorageError):
            self._due[name] = now + DISK_RETRY_SECONDS
        if isinstance(error, Unsettled) and waited < GRACE_SECONDS:
            self._due.setdefault(name, trouble.since + GRACE_SECONDS)
        elif trouble.told != (message := f"Paused: {self._label(name)} {_explain(error)}"):
            trouble.told = message
            self._tell(message)

    def _resume(self, name: str) -> None:
        trouble = self.troubles.pop(name, None)
        if trouble and trouble.told:
            self._tell(f"{self._label(name)} is no longer paused.")

    def _label(self, name: str) -> str:
        return f"{self._target.root}/{name}" if self._target.is_folder else str(self._target.root)


def _explain(error: Exception) -> str:
    if isinstance(error, Paused):
        return str(error)
    if isinstance(error, OSError):
        return f"cannot be read or written: {error.strerror}. Check its folder, mode and disk."
    if isinstance(error, RecursionError):
        return "is nested too deeply. Flatten it."
    return f"cannot be stored. {error}"
