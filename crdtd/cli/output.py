"""Printing. Names and values come from other devices, so none reaches a terminal unescaped."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

import click
import msgspec

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"

Cell = str | tuple[str, str]  # text, or text and a colour


def safe_text(text: str) -> str:
    """Escape what could command a terminal, in JSON's notation. Lines and tabs stay."""
    return re.sub(_UNSAFE, lambda match: f"\\u{ord(match[0]):04x}", text)


def safe(value: object) -> str:
    """Make anything one harmless line."""
    return safe_text(str(value)).replace("\n", "\\n").replace("\t", "\\t")


def to_json(value: Any, *, pretty: bool = False) -> str:
    encoded = msgspec.json.encode(value)
    return safe_text((msgspec.json.format(encoded) if pretty else encoded).decode())


def print_json(value: Any, *, pretty: bool = True) -> None:
    # As bytes, because JSON is UTF-8 whatever the locale.
    click.echo(to_json(value, pretty=pretty).encode())


def say(text: str) -> None:
    """Print a message, which may have several lines."""
    click.echo(safe_text(text))


def complain(text: str) -> None:
    click.echo(f"{paint('crdtd:', 'red', sys.stderr)} {safe_text(text)}", err=True)


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    """Escape `text`, and colour it (or make it "bold" or "dim") if the terminal wants that."""
    text = safe(text)
    if not colour or os.environ.get("NO_COLOR") or not (stream or sys.stdout).isatty():
        return text
    if colour in ("bold", "dim"):
        return click.style(text, bold=colour == "bold", dim=colour == "dim")
    return click.style(text, fg=colour)


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[str]:
    """Lay out escaped, aligned lines, ready for `click.echo`."""
    from rich.cells import cell_len

    cells = [
        [(heading, "dim") for heading in headings],
        *([(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows),
    ]
    widths = [max(cell_len(safe(row[i][0])) for row in cells) for i in range(len(headings))]
    return [
        "  ".join(
            paint(text, colour) + " " * (width - cell_len(safe(text)))
            for (text, colour), width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal's standard error. Yields a function that changes its label."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(safe(label))) as spinner:
        yield lambda text: spinner.update(Text(safe(text)))
