"""Stores that were replaced stay beside their successor, until the user deletes them."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crdtd.errors import StorageError
from crdtd.safety import wal
from crdtd.store import witness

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


def reseal_wal(wreck: Path) -> None:
    """Let SQLite see the commits behind a damaged one. The original stays too."""
    if (log := Path(f"{wreck}-wal")).is_file():
        original = log.rename(f"{wreck}{_AS_FOUND}")
        log.touch(0o600)
        wal.reseal(original, log)
        _sync(log)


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
