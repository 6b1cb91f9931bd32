"""JSON Pointers, and applying a notification's operations to a local copy."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from crdtd.client.results import Offsets, Operation
from crdtd.errors import Invalid, TestFailed

_CODECS = {"utf-16": ("utf-16-le", 2), "utf-8": ("utf-8", 1)}


def pointer(*keys: str | int) -> str:
    """Build a JSON Pointer: pointer("a/b", 0) == "/a~1b/0"."""
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def split_pointer(path: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in path.split("/")[1:]]


def apply_patch(value: Any, ops: Iterable[Operation], offsets: Offsets = "codepoints") -> Any:
    """Apply RFC 6902 operations and `splice`, and return the result.

    Containers in `value` are changed in place. The result shares nothing with `ops`.
    """
    root = [value]  # gives the whole value a parent, like every other
    for op in ops:
        try:
            _apply(root, op, offsets)
        except (LookupError, TypeError, ValueError) as error:
            raise Invalid(
                f"The operation {op.get('op')!r} at {op.get('path')!r} does not fit this value. "
                "Apply every change, in order, to a copy that nothing else modifies."
            ) from error
    return root[0]


def _apply(root: list[Any], op: Operation, offsets: Offsets) -> None:
    path = op["path"]
    match op["op"]:
        case "add":
            _add(root, path, deepcopy(op["value"]))
        case "replace":
            parent, key = _existing(root, path)
            parent[key] = deepcopy(op["value"])
        case "splice":
            parent, key = _existing(root, path)
            parent[key] = _splice(parent[key], op, offsets)
        case "remove":
            _take(root, path)
        case "move":
            _add(root, path, _take(root, op["from"]))
        case "copy":
            parent, key = _existing(root, op["from"])
            _add(root, path, deepcopy(parent[key]))
        case "test":
            parent, key = _existing(root, path)
            if parent[key] != op["value"]:
                raise TestFailed(f"The value at {path!r} is not the one that the patch expects.")
        case unknown:
            raise ValueError(unknown)


def _locate(root: list[Any], path: str) -> tuple[Any, Any]:
    """Return the container that `path` points into, and the key or index there."""
    parent: Any = root
    key: Any = 0
    for step in split_pointer(path):
        parent, key = parent[key], step
        if isinstance(parent, list):
            key = len(parent) if step == "-" else int(step)
            if not 0 <= key <= len(parent):
                raise IndexError(step)
    return parent, key


def _existing(root: list[Any], path: str) -> tuple[Any, Any]:
    parent, key = _locate(root, path)
    parent[key]  # raises if it is missing
    return parent, key


def _add(root: list[Any], path: str, value: Any) -> None:
    parent, key = _locate(root, path)
    if path and isinstance(parent, list):
        parent.insert(key, value)
    else:
        parent[key] = value


def _take(root: list[Any], path: str) -> Any:
    parent, key = _locate(root, path)
    value = parent[key]
    if path:
        del parent[key]
    else:
        root[0] = None
    return value


def _splice(old: Any, op: Operation, offsets: Offsets) -> Any:
    start = op["at"]
    end = start + op.get("delete", 0)
    if isinstance(old, list):
        old[start:end] = deepcopy(op.get("insert", []))
        return old
    insert = op.get("insert", "")
    if offsets == "codepoints":
        return old[:start] + insert + old[end:]
    codec, width = _CODECS[offsets]
    units = str.encode(old, codec)
    return units[: start * width].decode(codec) + insert + units[end * width :].decode(codec)
