"""A file beside an open store that says how far its log has come.

SQLite takes a damaged write-ahead log for one that ends early. This shows the difference. It is
written after each commit and never synced, so a power cut can leave it behind but not ahead.
"""

import os
from contextlib import suppress
from pathlib import Path
from zlib import crc32

ENDING = "-witness"


def _sealed(number: bytes) -> bytes:
    return number + crc32(number).to_bytes(4)


def read(store: Path) -> int:
    """Return the number of a record that was committed, or 0."""
    with suppress(OSError):
        data = Path(f"{store}{ENDING}").read_bytes()
        if data == _sealed(data[:8]):
            return int.from_bytes(data[:8])
    return 0


class Witness:
    """It never fails: the commit that it speaks of has succeeded."""

    def __init__(self, store: Path | None) -> None:
        self._store = store
        self._descriptor: int | None = None

    def note(self, number: int) -> None:
        if self._store:
            with suppress(OSError):
                if self._descriptor is None:
                    flags = os.O_CREAT | os.O_WRONLY
                    self._descriptor = os.open(f"{self._store}{ENDING}", flags, 0o600)
                os.pwrite(self._descriptor, _sealed(number.to_bytes(8)), 0)

    def close(self, *, checkpointed: bool) -> None:
        """Once the store's own file holds everything, there is nothing to bear witness to."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        if self._store and checkpointed:
            with suppress(OSError):
                os.unlink(f"{self._store}{ENDING}")
        self._store = self._descriptor = None
