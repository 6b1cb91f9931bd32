"""Reads and replaces files that an editor may be saving at the same moment."""

import contextlib
import ctypes
import errno
import fcntl
import glob
import hashlib
import itertools
import os
import shutil
import signal
import stat
import time
from pathlib import Path

from crdtd.mirror.errors import Busy, Paused

MAX_BYTES = 32 * 1024 * 1024
_AT_FDCWD = -100
_RENAME_NOREPLACE, _RENAME_EXCHANGE = 1, 2
_libc = ctypes.CDLL(None, use_errno=True)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read(path: Path) -> bytes | None:
    """Return a file's content, never from the middle of a save, or None if it is missing."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise Paused("is not a regular file. Move it out of the way.")
        if status.st_size > MAX_BYTES:
            raise Paused(f"is larger than {MAX_BYTES >> 20} MiB. Split it.")
        _hold_off_writers(descriptor)
        with open(descriptor, "rb", closefd=False) as file:
            return file.read()
    finally:
        os.close(descriptor)


def _hold_off_writers(descriptor: int) -> None:
    """Take a lease. It is refused while anyone has the file open for writing."""
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default, SIGIO, would kill us
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        raise Busy("is open for writing in another program. Let that finish.") from None
    except OSError:
        pass  # another user's file, or a file system without leases


def spare_path(path: Path) -> Path:
    """Where a file's next content is prepared. After `swap`, it holds the previous one."""
    return path.with_name(f".crdtd-{digest(os.fsencode(path.name))[:16]}.tmp")


def prepare(path: Path, data: bytes) -> None:
    spare_path(path).unlink(missing_ok=True)
    _write_new(spare_path(path), data, like=path)


def create(path: Path, data: bytes) -> None:
    """Make a whole file appear at once, unless one has appeared there meanwhile."""
    prepare(path, data)
    try:
        _rename(spare_path(path), path, _RENAME_NOREPLACE)
    except FileExistsError:
        spare_path(path).unlink()
        raise Busy("is being created by another program. Let that finish.") from None
    _sync_folder(path)


def swap(path: Path, expected: bytes) -> bool:
    """Put the prepared content in place, if the file still holds `expected`.

    A check followed by a rename would destroy a save that came between the two. An exchange keeps
    what it displaces, so that can be checked afterwards and put back.
    """
    if not _holds(path, expected):
        return False
    spare = spare_path(path)
    _rename(spare, path, _RENAME_EXCHANGE)
    if spare.exists() and not _holds(spare, expected):
        _rename(spare, path, _RENAME_EXCHANGE)
        return False
    _sync_folder(path)
    return True


def discard(path: Path, known: set[str]) -> bool:
    """Remove a file if its digest is a known one. Returns whether it is gone."""
    with contextlib.suppress(Paused):
        data = read(path)
        if data is None or digest(data) in known:
            path.unlink(missing_ok=True)
            return True
    return False


def remove_empty_folder(path: Path) -> None:
    """Make way for a file. Folders that hold only folders count as empty."""
    if any(inner.is_symlink() or not inner.is_dir() for inner in path.rglob("*")):
        raise Paused("is a folder here and a file elsewhere. Rename one of them.")
    for folder, _, _ in os.walk(path, topdown=False):
        os.rmdir(folder)


def move_aside(source: Path, beside: Path) -> Path:
    aside = _free_path_beside(beside)
    _rename(source, aside, _RENAME_NOREPLACE)
    return aside


def write_aside(data: bytes, beside: Path) -> Path:
    """Keep `data` in a file of its own. An attempt that is retried makes no second copy."""
    for copy in beside.parent.glob(f"{glob.escape(_copy_prefix(beside))}*"):
        if _holds(copy, data):
            return copy
    aside = _free_path_beside(beside)
    _write_new(aside, data, like=beside)
    _sync_folder(aside)
    return aside


def _holds(path: Path, expected: bytes) -> bool:
    try:
        return read(path) == expected
    except (Paused, OSError):
        return False


def _copy_prefix(path: Path) -> str:
    name = os.fsencode(path.name)[:200].decode(errors="ignore")  # leaves room for the suffix
    return f"{name}.displaced-"


def _free_path_beside(path: Path) -> Path:
    stem = _copy_prefix(path) + time.strftime("%Y%m%d-%H%M%S")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(aside for aside in map(path.with_name, names) if not os.path.lexists(aside))


def _write_new(path: Path, data: bytes, like: Path) -> None:
    """Write a file to disk with the owner, mode and attributes of `like`, if that exists."""
    model = like.stat() if like.exists() else None
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if model else 0o666)
    try:
        with open(descriptor, "wb") as file:
            if model:
                with contextlib.suppress(PermissionError):
                    os.fchown(descriptor, -1, model.st_gid)
                    os.fchown(descriptor, model.st_uid, -1)
                shutil.copystat(like, path)
            file.write(data)
            file.flush()
            os.utime(descriptor)
            os.fsync(descriptor)
    except OSError:
        path.unlink()
        raise


def _rename(source: Path, target: Path, flag: int) -> None:
    if _libc.renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(target), flag) == 0:
        return
    code = ctypes.get_errno()
    if code != errno.EINVAL:
        raise OSError(code, os.strerror(code), str(target))
    source.rename(target)  # network file systems know no flags


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
