"""Reads rows out of SQLite's pages when the file that led to them is gone.

The format is at https://sqlite.org/fileformat2.html#b_tree_pages.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from typing import Any

_TABLE_LEAF = 0x0D
_LEAF_HEADER = struct.Struct(">B2xH3x")
_NULL, _FLOAT, _FIRST_STRING = 0, 7, 12
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {_NULL: None, 8: 0, 9: 1}


def rows(pages: Mapping[int, bytes]) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rowid and values of whatever looks like a row, of any table. Check them."""
    for page in pages.values():
        kind, count = _LEAF_HEADER.unpack_from(page)
        for index in range(count if kind == _TABLE_LEAF else 0):
            with suppress(LookupError, ValueError, OverflowError, struct.error):
                (start,) = struct.unpack_from(">H", page, _LEAF_HEADER.size + 2 * index)
                cell = BytesIO(page[start:])
                size, rowid = _varint(cell), _varint(cell)
                yield rowid, _values(_payload(cell, size, len(page), pages))


def _varint(stream: BytesIO) -> int:
    """No size or rowid of ours needs the ninth byte, which has a rule of its own."""
    number = 0
    for _ in range(8):
        byte = stream.read(1)[0]
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            return number
    raise ValueError


def _payload(cell: BytesIO, size: int, page_bytes: int, pages: Mapping[int, bytes]) -> bytes:
    """What does not fit its leaf goes on in a chain of pages."""
    most, least, per_page = page_bytes - 35, (page_bytes - 12) * 32 // 255 - 23, page_bytes - 4
    if size <= most:
        return cell.read(size)
    if size > len(pages) * page_bytes:
        raise ValueError
    local = least + (size - least) % per_page
    payload = bytearray(cell.read(local if local <= most else least))
    following = cell.read(4)
    while len(payload) < size:
        page = pages[int.from_bytes(following)]
        following = page[:4]
        payload += page[4:]
    return bytes(payload[:size])


def _values(payload: bytes) -> list[Any]:
    stream, types = BytesIO(payload), []
    header_bytes = _varint(stream)
    while stream.tell() < header_bytes:
        types.append(_varint(stream))
    return [_value(stream, serial_type) for serial_type in types]


def _value(stream: BytesIO, serial_type: int) -> Any:
    if serial_type >= _FIRST_STRING:
        data = stream.read((serial_type - _FIRST_STRING) // 2)
        return data.decode() if serial_type % 2 else data
    if serial_type == _FLOAT:
        return struct.unpack(">d", stream.read(8))[0]
    if serial_type in _INTEGER_BYTES:
        return int.from_bytes(stream.read(_INTEGER_BYTES[serial_type]), signed=True)
    return _CONSTANTS[serial_type]
