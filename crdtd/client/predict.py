"""What a write will do to a value, worked out locally so that an app can show it at once."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from crdtd.client.patch import apply_patch, split_pointer
from crdtd.client.results import Offsets, Operation
from crdtd.errors import Invalid

_EMPTY_BY_TYPE: dict[str, Any] = {"map": {}, "list": [], "text": "", "counter": 0, "set": []}


def predict(value: Any, ops: Iterable[Operation], offsets: Offsets) -> Any:
    """Return a changed copy of `value`. A set's new elements go last; the daemon sorts them."""
    root = {"": deepcopy(value)} if value is not None else {}
    for op in ops:
        try:
            _predict(root, op, offsets)
        except (LookupError, TypeError, ValueError) as error:
            raise Invalid(
                f"The operation {op.get('op')!r} at {op.get('path')!r} does not fit the live "
                "value, so nothing was written. Check its path and its fields."
            ) from error
    return root.get("")


def _predict(root: dict[str, Any], op: Operation, offsets: Offsets) -> None:
    match op["op"]:
        case "put":
            parent, key = _ensure(root, op["path"], None)
            parent[key] = deepcopy(op["value"])
        case "ensure":
            _ensure(root, op["path"], op.get("value", _EMPTY_BY_TYPE[op["type"].split("-")[-1]]))
        case "incr":
            parent, key = _ensure(root, op["path"], 0)
            parent[key] += op.get("by", 1)
        case "include":
            parent, key = _ensure(root, op["path"], [])
            if op["value"] not in parent[key]:
                parent[key] += [deepcopy(op["value"])]
        case "exclude":
            parent, key = _ensure(root, op["path"], [])
            parent[key] = [element for element in parent[key] if element != op["value"]]
        case name:
            if name == "splice":
                _ensure(root, op["path"], op.get("insert", "")[:0])
            root[""] = apply_patch(root.get("", {}), [op], offsets)


def _ensure(root: dict[str, Any], path: str, initial: Any) -> tuple[Any, Any]:
    """Create what is missing along a path, as the daemon does. Returns its parent and key."""
    parent: Any = root
    key: Any = ""
    for step in split_pointer(path):
        parent = parent.setdefault(key, {}) if isinstance(parent, dict) else parent[key]
        key = int(step) if isinstance(parent, list) else step
    if isinstance(parent, dict):
        parent.setdefault(key, deepcopy(initial))
    return parent, key
