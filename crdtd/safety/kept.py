"""Stores that were replaced stay beside their successor, until the user deletes them."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crdtd.errors import StorageError
from crdtd.safety import wal
from crdtd.safety.checks import is_present
from crdtd.store import witness
from crdtd.store.database import Database, DiskFull

log = logging.getLogger(__name__)

DAMAGED, FORKED = "damaged", "forked"
_AS_FOUND = "-wal-as-found"
_COMPANIONS = "-wal", witness.ENDING


def new_name(store: Path, reason: str) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    taken = len(list(store.parent.glob(f"{store.name}.{reason}-{stamp}-*.db")))
    return Path(f"{store}.{reason}-{stamp}-{taken + 1}.db")


def damaged(store: Path) -> list[Path]:
    return sorted(store.parent.glob(f"{store.name}.{DAMAGED}-*.db"))


def report_of(wreck: Path) -> Path:
    """Exists once salvage has ended. It says what needs a person, and is empty if nothing does."""
    return wreck.with_suffix(".txt")


def write_report(wreck: Path, text: str) -> None:
    with explaining():
        draft = wreck.with_suffix(".new")
        draft.write_text(text, "utf-8")
        _sync(draft)
        draft.replace(report_of(wreck))


@contextmanager
def replacing(store: Path, kept: Path) -> Iterator[Path]:
    """Yield where to build a closed store's successor. A crash leaves the old one or the new."""
    draft = Path(f"{store}.new")
    with explaining():
        _remove(draft)
        for ending in ("", *_COMPANIONS):
            with suppress(FileNotFoundError):
                os.link(f"{store}{ending}", f"{kept}{ending}")
        kept.touch(0o600)
        try:
            yield draft
            if os.path.exists(f"{draft}-wal"):
                raise OSError(0, "the new file could not be completed")
        except BaseException:
            _remove(draft)
            _remove(kept)
            raise
        put_in_place(draft, store)


def copy_if_displaced(database: Database) -> Path | None:
    """A deleted file lasts only as long as our connection to it. Raises `DiskFull`.

    Return the copy if it should take the store's place. Otherwise it is salvaged like any wreck.
    """
    if not (store := database.path) or database.is_rescued or database.is_in_place():
        return None
    copy = new_name(store, DAMAGED)
    try:
        database.copy_to(copy)
    except DiskFull:
        _remove(copy)
        raise
    except StorageError:
        pass
    database.is_rescued = True
    return copy if is_present(copy) and not is_present(store) else None


def reinstate(copy: Path | None, store: Path | None) -> None:
    """Call it once the store is closed."""
    if copy and store:
        log.error("%s was deleted or emptied while in use, and is put back.", store)
        with suppress(OSError):  # the copy is then salvaged like any wreck
            put_in_place(copy, store)


def close(database: Database) -> None:
    """Close a store, without losing it if its file was deleted."""
    copy = None
    if database.path and not is_present(database.path):
        with suppress(DiskFull):
            copy = copy_if_displaced(database)
    database.close()
    reinstate(copy, database.path)


def reseal_wal(wreck: Path) -> None:
    """Let SQLite see the commits behind a damaged one. The original stays too."""
    if (file := Path(f"{wreck}-wal")).is_file():
        original = file.rename(f"{wreck}{_AS_FOUND}")
        file.touch(0o600)
        wal.reseal(original, file)
        _sync(file)


def put_in_place(draft: Path, store: Path) -> None:
    _sync(store.parent)
    for ending in _COMPANIONS:
        Path(f"{store}{ending}").unlink(missing_ok=True)
    draft.replace(store)
    _sync(store.parent)


@contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot rebuild the store: {error.strerror}. Free some space or repair the disk."
        ) from error


def _remove(store: Path) -> None:
    for ending in ("", *_COMPANIONS, _AS_FOUND):
        Path(f"{store}{ending}").unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
