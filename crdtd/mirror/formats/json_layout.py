"""Changes the value in a JSON text while keeping the rest of it as its author laid it out."""

import json
import re
from typing import Any, NamedTuple

import msgspec

from crdtd.diffing import Edit, sequence_edits

_scan = json.JSONDecoder().raw_decode
_SPACE = re.compile(r"\s*")
_COLON = re.compile(r"\s*:\s*")
_INDENT = re.compile(r"\n([ \t]*)\S")


def canonical(value: Any) -> bytes:
    """Equal for equal JSON values. Python's `==` would take 1, 1.0 and true for the same."""
    return msgspec.json.encode(value, order="sorted")


def item_edits(old: list[Any], new: list[Any]) -> list[Edit]:
    """Like `sequence_edits`, with items that were replaced one for one as an edit each."""
    edits: list[Edit] = []
    for a, b, c, d in sequence_edits(list(map(canonical, old)), list(map(canonical, new))):
        if b - a == d - c:
            edits += [(a + k, a + k + 1, c + k, c + k + 1) for k in range(b - a)]
        else:
            edits.append((a, b, c, d))
    return edits


def rewrite(text: str, value: Any) -> str:
    """Return `text`, which is empty or valid JSON, changed to spell `value`."""
    body = text.strip()
    if not body:
        return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    before, _, after = text.partition(body)
    return before + _Layout(body).rewrite(body, json.loads(body), value, "\n") + after


class _Member(NamedTuple):
    key: str | None
    label: str  # the key and its colon, as written; empty in a list
    text: str
    value: Any


def _split(text: str) -> tuple[list[_Member], list[str]]:
    """Return a container's members, and what lies before, between and after them."""
    members, gaps = [], []
    end, at = 1, _past(_SPACE, text, 1)
    while at < len(text) - 1:
        gaps.append(text[end:at])
        key, start = None, at
        if text[0] == "{":
            key, start = _scan(text, at)
            start = _past(_COLON, text, start)
        value, end = _scan(text, start)
        members.append(_Member(key, text[at:start], text[start:end], value))
        at = _past(_SPACE, text, _past(_SPACE, text, end) + 1)
    return members, [*gaps, text[end:-1]]


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    assert match
    return match.end()


class _Layout:
    """The habits of one file, for the values that are new to it."""

    def __init__(self, text: str) -> None:
        indent = _INDENT.search(text)
        self._indent = indent[1] if indent else None if len(text) > 2 else "  "
        compact = self._indent is None and not re.search(r'": |, ', text)
        self._comma, self._colon = (",", ":") if compact else (", ", ": ")
        self._escapes = text.isascii() and "\\u" in text

    def rewrite(self, text: str, old: Any, new: Any, margin: str) -> str:
        """`margin` starts a line at this depth, or is empty within a one-line container."""
        if canonical(old) == canonical(new):
            return text
        if not (text[0] in "{[" and type(old) is type(new) and old and new):
            return self._fresh(new, margin)
        members, gaps = _split(text)
        inner = gaps[0][gaps[0].rfind("\n") :] if "\n" in gaps[0] else ""
        if text[0] == "{":
            parts = self._object_parts(members, new, inner)
        else:
            parts = self._list_parts(members, new, inner)
        usual = min([*gaps[1:-1], "," + inner if inner else self._comma], key=len)
        pieces = [
            (gaps[place] if place else usual) + part if index else part
            for index, (place, part) in enumerate(parts)
        ]
        return text[0] + gaps[0] + "".join(pieces) + gaps[-1] + text[-1]

    # These two give each member's text, with its old place (0 if it has none).

    def _object_parts(
        self, members: list[_Member], new: dict[str, Any], margin: str
    ) -> list[tuple[int, str]]:
        old_keys = [member.key or "" for member in members]
        parts = {
            key: (place, member.label + self.rewrite(member.text, member.value, new[key], margin))
            for place, (key, member) in enumerate(zip(old_keys, members, strict=True))
            if key in new
        }
        for key in new:
            if key not in parts:
                parts[key] = (0, self._fresh(key, "") + self._colon + self._fresh(new[key], margin))
        return [parts[key] for key in (sorted(parts) if old_keys == sorted(old_keys) else parts)]

    def _list_parts(
        self, members: list[_Member], new: list[Any], margin: str
    ) -> list[tuple[int, str]]:
        old = [member.value for member in members]
        texts = {canonical(member.value): member.text for member in members}  # for moved items
        parts: list[tuple[int, str]] = []
        done = 0
        for a, b, c, d in [*item_edits(old, new), (len(old), len(old), 0, 0)]:
            parts += [(place, members[place].text) for place in range(done, a)]
            for place, item in enumerate(new[c:d], a):
                if text := texts.get(canonical(item)):
                    parts.append((0, text))
                elif place < b:
                    parts.append(
                        (place, self.rewrite(members[place].text, old[place], item, margin))
                    )
                else:
                    parts.append((0, self._fresh(item, margin)))
            done = b
        return parts

    def _fresh(self, value: Any, margin: str) -> str:
        indent = self._indent if margin else None
        separators = (self._comma if indent is None else ",", self._colon)
        text = json.dumps(value, indent=indent, separators=separators, ensure_ascii=self._escapes)
        return text.replace("\n", margin)
