"""SQLite's write-ahead log, read past the first bad checksum, where SQLite itself stops.

The format is at https://sqlite.org/fileformat2.html#walformat.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

_HEADER = struct.Struct(">4I8s2I")
_FRAME = struct.Struct(">2I8s2I")
_MAGIC, _VERSION, _PAGE_BYTES = 0x377F0682, 3007000, 4096
_Sum = tuple[int, int]


class _Frame(NamedTuple):
    number: int
    pages_after_commit: int
    """0 unless the frame ends a transaction."""
    salt: bytes
    checksum: _Sum
    page: bytes

    def summed(self, start: _Sum, order: str) -> _Sum:
        return _checksum(struct.pack(">2I", *self[:2]) + self.page, start, order)


def _checksum(data: bytes, start: _Sum, order: str) -> _Sum:
    first, second = start
    for even, odd in struct.iter_unpack(f"{order}2I", data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second


def _frames(file: IO[bytes]) -> Iterator[_Frame]:
    file.seek(_HEADER.size)
    while len(data := file.read(_FRAME.size + _PAGE_BYTES)) == _FRAME.size + _PAGE_BYTES:
        number, pages, salt, first, second = _FRAME.unpack_from(data)
        yield _Frame(number, pages, salt, (first, second), data[_FRAME.size :])


def _header(salt: bytes, order: str, sequence: int = 0) -> tuple[bytes, _Sum]:
    start = struct.pack(">4I8s", _MAGIC + (order == ">"), _VERSION, _PAGE_BYTES, sequence, salt)
    checksum = _checksum(start, (0, 0), order)
    return start + struct.pack(">2I", *checksum), checksum


class _Log:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        header = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        magic, _, _, sequence, self.salt, _, _ = _HEADER.unpack(header)
        self._order = ">" if magic == _MAGIC + 1 else "<"
        expected, self._start = _header(self.salt, self._order, sequence)
        self.has_header = header == expected
        if not self.has_header:
            # The latest pass over the file is the one at its front.
            salts = pairwise(frame.salt for frame in _frames(file) if frame.number)
            self.salt = next((salt for salt, following in salts if salt == following), b"")

    def frames(self) -> Iterator[tuple[_Frame, bool]]:
        """Yield each frame, and whether it is of the latest pass and follows from the last."""
        previous = self._start
        for frame in _frames(self._file):
            ours = frame.salt == self.salt
            yield frame, ours and frame.summed(previous, self._order) == frame.checksum
            previous = frame.checksum


def has_frames(wal: Path) -> bool:
    """Tell whether SQLite would read anything from it."""
    if not wal.is_file():
        return False
    with wal.open("rb") as file:
        return _Log(file).has_header and any(_frames(file))


def is_broken(wal: Path) -> bool:
    """Tell whether a commit is unreadable although writing went on after it, so it was not torn."""
    if not wal.is_file():
        return False
    with wal.open("rb") as file:
        log = _Log(file)
        broken, after_commit = not log.has_header, False
        for frame, sound in log.frames():
            if broken and after_commit and sound:
                return True
            broken |= not sound
            after_commit = frame.salt == log.salt and frame.pages_after_commit > 0
    return False


def reseal(wal: Path, copy: Path) -> None:
    """Write a copy that SQLite reads to its end. Records and pages have checksums of their own."""
    with wal.open("rb") as file, copy.open("wb") as output:
        log = _Log(file)
        header, checksum = _header(log.salt, "<")
        output.write(header)
        for frame in _frames(file):
            if frame.number and frame.salt == log.salt:
                checksum = frame.summed(checksum, "<")
                output.write(_FRAME.pack(*frame[:3], *checksum) + frame.page)


def committed_pages(wal: Path) -> dict[int, bytes]:
    """Return the latest content of each page that it holds, by number."""
    pages: dict[int, bytes] = {}
    pending = {}
    with wal.open("rb") as file:
        log = _Log(file)
        for frame in (frame for frame in _frames(file) if frame.salt == log.salt):
            pending[frame.number] = frame.page
            if frame.pages_after_commit:
                pages |= pending
                pending = {}
    return pages
