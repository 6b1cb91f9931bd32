"""A file's byte order mark and line ends. They belong to the file, never to the document."""

import codecs
import re

from crdtd.diffing import sequence_edits
from crdtd.mirror.errors import Paused

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}
_CRLF = re.compile(r"\r(?<!\r\r)\n")  # after "\r\r", dropping one would still leave a CRLF


def decode(data: bytes) -> str:
    """Return the text, with "\\n" for each line end."""
    return _CRLF.sub("\n", _characters(data))


def encode(text: str, like: bytes) -> bytes:
    """Encode `text` with the mark and the line ends of `like`."""
    if "\0" in text:
        raise Paused("cannot hold its document, which has a NUL character. Remove that.")
    mark, codec = _mark(like)
    old = _characters(like)
    return mark + (_with_line_ends(text, old) if "\r\n" in old else text).encode(codec)


def _mark(data: bytes) -> tuple[bytes, str]:
    return next((mark, codec) for mark, codec in _MARKS.items() if data.startswith(mark))


def _characters(data: bytes) -> str:
    mark, codec = _mark(data)
    try:
        text = data[len(mark) :].decode(codec)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(codec).count("\n") + 1
        raise Paused(
            f"is binary, or line {line} is not {codec.upper()}. Save it as UTF-8 text."
        ) from None
    if "\0" in text:
        raise Paused("is binary: it has NUL bytes. Save it as UTF-8 text.")
    return text


def _with_line_ends(text: str, old: str) -> str:
    """Unchanged lines keep their own end, and the others get the commoner one."""
    *lines, last = text.split("\n")
    old_lines = old.split("\n")[:-1]
    ends = ["\r\n" if line.endswith("\r") else "\n" for line in old_lines]
    usual = "\r\n" if 2 * ends.count("\r\n") >= len(ends) else "\n"
    bare = [line.removesuffix("\r") for line in old_lines]
    for old_start, old_end, new_start, new_end in reversed(sequence_edits(bare, lines)):
        ends[old_start:old_end] = [usual] * (new_end - new_start)
    pairs = zip(lines, ends, strict=True)
    return "".join(line + ("\n" if line.endswith("\r") else end) for line, end in pairs) + last
