"""Reports changed paths from a thread, through a descriptor that the runner can wait on."""

import os
import queue
import threading
from pathlib import Path

import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from crdtd.mirror.targets import Target

STEP_MS = 15  # a change is reported after one or two steps
CHECK_MS = 1000  # no event tells of a mount, so the folders are looked at this often


class FileWatcher:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._events: queue.SimpleQueue[Path | Exception | None] = queue.SimpleQueue()
        self._alarm = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def fileno(self) -> int:
        return self._alarm

    def take(self) -> set[Path | None]:
        """Return the paths that changed, once readable. None means that anything may have."""
        os.eventfd_read(self._alarm)
        changed: set[Path | None] = set()
        while not self._events.empty():
            event = self._events.get()
            if isinstance(event, Exception):
                raise event
            changed.add(event)
        return changed

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        os.close(self._alarm)

    def _report(self, *events: Path | Exception | None) -> None:
        for event in events:
            self._events.put(event)
        if events:
            os.eventfd_write(self._alarm, 1)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._watch()
            except (FileNotFoundError, WatchfilesRustInternalError):
                # A folder went as we began, or a name is not UTF-8. Events may have been lost.
                self._report(None)
                self._stop.wait(CHECK_MS / 1000)
            except Exception as error:
                self._report(error)
                return

    def _watch(self) -> None:
        """Watch until the folders are no longer the ones that we began with."""
        folders = self._folders()
        batches = watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=STEP_MS,
            step=STEP_MS,
            rust_timeout=CHECK_MS,
            yield_on_timeout=True,
            stop_event=self._stop,
            recursive=self._target.is_folder,
            ignore_permission_denied=True,
        )
        for count, batch in enumerate(batches):
            paths = {Path(path) for _, path in batch}
            self._report(*filter(self._target.concerns, paths))
            # A folder that is deleted and made again may get its old inode number.
            if self._folders() != folders or any(
                change is watchfiles.Change.deleted and Path(path) in folders
                for change, path in batch
            ):
                self._report(None)
                return
            if count == 0:  # only now is it certain that the watch has begun
                self._report(None)

    def _folders(self) -> dict[Path, tuple[int, int]]:
        found = {path: path.stat() for path in self._target.watched() if os.path.isdir(path)}
        return {path: (status.st_dev, status.st_ino) for path, status in found.items()}
