"""How a file's bytes correspond to a document's value."""

from pathlib import Path
from typing import Any, Protocol

from crdtd.diffing import Edit
from crdtd.mirror.formats.json_files import JsonFormat
from crdtd.mirror.formats.text_files import TextFormat


class Format(Protocol):
    type: str | None  # of a new document
    blank: Any  # what an editor starts a new file from

    def parse(self, data: bytes) -> Any:
        """Return the file's value, or raise `Paused`."""

    def render(self, value: Any, like: bytes) -> bytes:
        """Write `value` in the style of `like`, which is empty or parses."""

    def edits(self, old: Any, new: Any) -> list[Edit]:
        """Compare two values, each as a row of units."""

    def weigh(self, value: Any, start: int, stop: int) -> float:
        """Measure some of a value's units, in about letters."""

    def merge(self, base: Any, ours: Any, theirs: Any) -> tuple[Any, bool]:
        """Return both sides' changes to `base`, and whether some of theirs had to give way."""


def format_of(*paths: Path) -> Format:
    """A file that is reached through a link has two names, and either may say that it is JSON."""
    return JsonFormat() if any(path.suffix.lower() == ".json" for path in paths) else TextFormat()
