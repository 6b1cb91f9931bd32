"""Reading values from arguments, files and standard input."""

import json
import math
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from crdtd.errors import Invalid

PLAIN_TYPES = ("string", "json")
STORED_TYPES = (
    *("text", "counter", "g-counter", "list", "map", "rw-map"),
    *("set", "rw-set", "g-set", "2p-set", "lww-set", "lww", "bytes"),
)
_STRING_OR_WORD = r'"(?:[^"\\]|\\.)*"|[-+.\w]+'


def type_option(default: str, choices: tuple[str, ...] = STORED_TYPES) -> Callable[[Any], Any]:
    return click.option(
        "--type",
        "kind",
        type=click.Choice(PLAIN_TYPES + choices),
        default=default,
        metavar="TYPE",
        help=f"How to read and store it: {', '.join(PLAIN_TYPES + choices)}. Default: {default}.",
    )


def stored_type(kind: str) -> str | None:
    return None if kind in PLAIN_TYPES else kind


def read_argument(argument: str, kind: str) -> Any:
    if argument == "-":
        return read_file(argument, kind)
    return parse(os.fsencode(argument), kind, "VALUE")


def read_file(name: str, kind: str) -> Any:
    if name == "-":
        return parse(sys.stdin.buffer.read(), kind, "standard input")
    return parse(Path(name).read_bytes(), kind, name)


def parse(data: bytes, kind: str, source: str) -> Any:
    """Read `data` as a value of that `--type`. `source` names it in errors."""
    if kind in ("string", "text"):
        return _decode(data, "utf-8", source)
    text = _decode(data, json.detect_encoding(data), source)
    if kind == "bytes":
        return "".join(text.split())  # base64, which tools wrap in lines
    try:
        return _parse_json(text, source)
    except Invalid:
        if kind == "lww":  # any scalar, so a bare word is a string
            return text
        raise


def _decode(data: bytes, encoding: str, source: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(
            f"{source}, line {line}: not valid {error.encoding.upper()}. Save it as UTF-8."
        ) from None


def _parse_json(text: str, source: str) -> Any:
    def refuse(number: str) -> NoReturn:
        at = next(m.start() for m in re.finditer(_STRING_OR_WORD, text) if m[0].startswith(number))
        raise json.JSONDecodeError(f"{number[:40]} is not a finite number", text, at)

    def finite(number: str) -> float:
        return value if math.isfinite(value := float(number)) else refuse(number)

    if not text.strip():
        raise Invalid(f"{source} is empty, and JSON was expected.")
    try:
        return json.loads(text, parse_constant=refuse, parse_float=finite)
    except json.JSONDecodeError as error:
        problem = _clarify(error)
        raise Invalid(f"{source}, line {error.lineno}, column {error.colno}: {problem}.") from None
    except RecursionError:
        raise Invalid(f"{source} is nested too deeply. Flatten it.") from None
    except ValueError:
        raise Invalid(f"{source} holds an integer with too many digits. Quote it.") from None


def _clarify(error: json.JSONDecodeError) -> str:
    """Name the usual slips, which the parser reports only as something else that it expected."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if after.startswith("```"):
        return "this is a Markdown fence; keep only the JSON inside it"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "JSON allows no comma after the last item; remove it"
    if error.msg == "Extra data":
        return "more follows the first JSON value; put several values in one array"
    return error.msg.removesuffix(" at").replace("Expecting value", "a JSON value was expected")
