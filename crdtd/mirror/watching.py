"""Reports changed paths through one descriptor. It has no thread and no timer."""

import contextlib
import errno
import os
import select
import time
from collections.abc import Iterable
from pathlib import Path

from inotify_simple import INotify, flags

from crdtd.errors import CrdtdError
from crdtd.mirror.targets import Folder, Target

SETTLE_SECONDS = 0.01  # most saves are several steps, and over by then
_NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_CONTENTS = _NAMES | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB
_LIMITS = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}


class FileWatcher:
    """Watches the target's folders, the way to them, and the mount table."""

    def __init__(self, target: Target) -> None:
        self._target = target
        try:
            self._inotify = INotify()
        except OSError as error:
            raise _refused(error) from error
        self._mounts = os.open("/proc/self/mounts", os.O_RDONLY)
        self._folders: dict[int, Path] = {}  # by watch
        self._inside: set[int] = set()  # the watches of folders that hold mirrored files
        self._way: set[Path] = set()
        self._arm()

    def wait(self, other: int, timeout: float | None) -> set[Path | None]:
        """Return the paths that changed, or none once `other` is readable or the time is up.

        None means that anything may have changed.
        """
        ready, _, remounted = select.select([other, self._inotify], [], [self._mounts], timeout)
        changed = self._read() if self._inotify in ready else set()
        if remounted or None in changed:
            before = self._inside
            self._arm()
            changed.update([None] if self._inside != before else [])
        return changed

    def close(self) -> None:
        self._inotify.close()
        os.close(self._mounts)

    def _read(self) -> set[Path | None]:
        changed = self._concerning()
        if changed:
            time.sleep(SETTLE_SECONDS)
        return changed | self._concerning()

    def _concerning(self) -> set[Path | None]:
        changed: set[Path | None] = set()
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                changed.add(None)
            elif event.mask & flags.IGNORED:
                self._folders.pop(event.wd, None)
                self._inside.discard(event.wd)
            elif (folder := self._folders.get(event.wd)) is None:
                continue
            elif (path := folder / event.name) in self._way and event.mask & _NAMES:
                changed.add(None)
            elif event.wd in self._inside and self._target.concerns(path):
                changed.add(path)
                self._keep_up(path, event.mask)
        return changed

    def _keep_up(self, path: Path, mask: int) -> None:
        """Follow subfolders as they come and go, and a link as it is pointed elsewhere."""
        if not isinstance(self._target, Folder):
            if mask & _NAMES and self._way != self._target.way():
                self._arm()
        elif mask & flags.ISDIR and mask & flags.MOVED_FROM:
            self._drop({wd for wd, held in self._folders.items() if held.is_relative_to(path)})
        elif mask & flags.ISDIR and not mask & flags.DELETE:
            self._add_folders(self._target.folders(path))

    def _arm(self) -> None:
        """Outer folders come first, so that none can appear unnoticed meanwhile."""
        old, self._folders, self._inside = set(self._folders), {}, set()
        self._way = set()
        while self._way != (way := self._target.way()):
            self._way = way
            for parent in sorted({path.parent for path in way}):
                self._add(parent, _NAMES)
        self._add_folders(self._target.watched())
        self._drop(old - self._folders.keys())

    def _add_folders(self, folders: Iterable[Path]) -> None:
        self._inside.update(filter(None, (self._add(folder, _CONTENTS) for folder in folders)))

    def _add(self, folder: Path, mask: int) -> int:
        options = flags.MASK_ADD | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK
        try:
            watch: int = self._inotify.add_watch(folder, mask | options)
        except OSError as error:
            if error.errno in _LIMITS:
                raise _refused(error) from error
            return 0  # it is missing or closed to us, and its parent tells when that changes
        self._folders[watch] = folder
        return watch

    def _drop(self, watches: set[int]) -> None:
        for watch in watches:
            self._folders.pop(watch, None)
            self._inside.discard(watch)
            with contextlib.suppress(OSError):  # its folder is gone
                self._inotify.rm_watch(watch)


def _refused(error: OSError) -> CrdtdError:
    limit = _LIMITS.get(error.errno or 0, "max_user_instances")
    return CrdtdError(
        f"Linux will watch no more folders for this user. Raise fs.inotify.{limit} with sysctl."
    )
