"""The width of some content in all three units at once, packed into one integer to be summed."""

from typing import Any

_BITS = 40
_MASK = (1 << _BITS) - 1

CODE_POINTS, UTF16, UTF8 = 0, _BITS, 2 * _BITS
UNITS = {"codepoints": CODE_POINTS, "utf-16": UTF16, "utf-8": UTF8}
_ONE_EACH = 1 << CODE_POINTS | 1 << UTF16 | 1 << UTF8
_CODECS = {UTF16: ("utf-16-le", 2), UTF8: ("utf-8", 1)}


def width_of(content: Any) -> int:
    if type(content) is not str or content.isascii():
        return len(content) * _ONE_EACH
    utf16, utf8 = len(content.encode("utf-16-le")) // 2, len(content.encode())
    return len(content) | utf16 << UTF16 | utf8 << UTF8


def measure(width: int, unit: int) -> int:
    return width >> unit & _MASK


def only(unit: int) -> int:
    """Return the bits of a width that count in a unit."""
    return _MASK << unit


def code_points_in(text: str, offset: int, unit: int) -> int:
    """Convert an offset. Raises `UnicodeDecodeError` if it falls inside a character."""
    if unit == CODE_POINTS:
        return offset
    codec, size = _CODECS[unit]
    return len(text.encode(codec)[: offset * size].decode(codec))
