"""Any file but JSON is mirrored as a `text` document."""

import re
from typing import Any

from crdtd.diffing import Edit, text_edits
from crdtd.mirror.errors import Paused
from crdtd.mirror.formats import encoding
from crdtd.mirror.formats.merging import regions

_NOT_LETTERS = re.compile(r"\W+")
# Two people's separate lines share their bullets and spaces, which says next to nothing.
PUNCTUATION_WEIGHT = 1 / 128


class TextFormat:
    type: str | None = "text"
    blank: Any = ""

    def parse(self, data: bytes) -> str:
        return encoding.decode(data)

    def render(self, value: Any, like: bytes) -> bytes:
        return encoding.encode(_text(value), like)

    def edits(self, old: str, new: str) -> list[Edit]:
        return text_edits(old, new)

    def weigh(self, value: str, start: int, stop: int) -> float:
        letters = len(_NOT_LETTERS.sub("", value[start:stop]))
        return letters + PUNCTUATION_WEIGHT * (stop - start - letters)

    def merge(self, base: str, ours: str, theirs: Any) -> tuple[str, bool]:
        """As in the daemon, all that either side removed goes and all that it inserted stays."""
        edits = text_edits(base, ours), text_edits(base, _text(theirs))
        parts = []
        for _, our_part, their_part in regions(base, ours, theirs, *edits):
            parts.append(our_part if isinstance(our_part, str) else "".join(our_part))
            if their_part != our_part:
                parts.append("".join(their_part))
        return "".join(parts), False


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise Paused("is text, but its document holds other JSON. Mirror that to a .json file.")
    return value
