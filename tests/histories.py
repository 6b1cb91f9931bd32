"""Random operations of every kind, and what each does to plain JSON."""

import copy
import json

from crdtd.document.paths import parse, render
from crdtd.document.reading import Typed, plain

KEYS = ["a", "b", "c", "d/~é"]
SCALARS = [None, True, False, 0, 1, 1.0, -0.0, 2**70, "x", "y", ""]
WORDS = ["a", "bc", "é", "😀", "def", "xyz" * 200]
SETS = ["set", "rw-set", "g-set", "2p-set", "lww-set"]
TYPES = ["map", "rw-map", "list", "text", "counter", "g-counter", "lww", "bytes", *SETS]


def random_value(rng, depth=2):
    roll = rng.random()
    if not depth or roll < 0.45:
        return rng.choice(SCALARS)
    if roll < 0.75:
        return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(3))}
    return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]


def random_typed(rng):
    name = rng.choice([*TYPES, "map", "list", "text"])
    if name.endswith("map"):
        return name, {key: random_value(rng, 1) for key in rng.sample(KEYS, rng.randrange(3))}
    if name.endswith("set"):
        return name, rng.sample([1, 2, "x"], rng.randrange(3))
    choices = {
        "list": [[], [1, 2, 3], [{"a": 1}, [2], "x"]],
        "text": ["", "hello"],
        "lww": SCALARS,
        "bytes": ["", "AAE="],
    }
    return name, copy.deepcopy(rng.choice(choices.get(name, [0, 5])))


def nodes(value, path=()):
    """Yield `(path, type, value)` for all that a path can be written to in a typed value."""
    if isinstance(value, Typed):
        name, value = value.type, value.value
    else:
        name = {dict: "map", list: "list"}.get(type(value), "scalar")
    yield path, name, value
    if name in ("map", "rw-map", "list"):
        for key, item in enumerate(value) if name == "list" else value.items():
            yield from nodes(item, (*path, str(key)))


def random_operation(rng, typed_value):
    """Return an operation for a document read with `typed=True`. Nearly all are valid."""
    found = list(nodes(typed_value))
    parents = [node for node in found if node[1] in ("map", "rw-map", "list") and len(node[0]) < 5]
    if not parents:
        return {"op": "replace", "path": "", "value": {}}

    def opening():
        path, name, value = rng.choice(parents)
        last = str(rng.randint(0, len(value))) if name == "list" else rng.choice(KEYS)
        return render((*path, last))

    path, name, value = rng.choice(found)
    pointer, roll = render(path), rng.random()
    if roll < 0.55 and (edit := _edit_of(rng, pointer, name, value)):
        return edit
    kind = rng.choice(
        ["add", "add", "typed", "ensure", "remove", "replace", "move", "move", "copy"]
    )
    if kind == "add" or (not path and kind != "ensure" and rng.random() < 0.9):
        return {"op": "add", "path": opening(), "value": random_value(rng)}
    if kind in ("typed", "ensure"):
        name, value = random_typed(rng)
        op = "ensure" if kind == "ensure" else "add"
        return {"op": op, "path": opening(), "type": name, "value": value}
    if kind == "remove":
        return {"op": "remove", "path": pointer}
    if kind == "replace":
        return {"op": "replace", "path": pointer, "value": random_value(rng)}
    if kind == "copy" and len(found) > 40:
        return {"op": "test", "path": pointer, "value": plain(value)}
    return {"op": kind, "from": pointer, "path": opening() if rng.random() < 0.98 else ""}


def _edit_of(rng, pointer, name, value):
    if name in ("text", "list"):
        at = rng.randint(0, len(value))
        delete = min(rng.choice([0, 0, 1, 2, 400]), len(value) - at)
        items = [random_value(rng, 1) for _ in range(rng.randrange(3))]
        insert = rng.choice(["", *WORDS]) if name == "text" else items
        return {"op": "splice", "path": pointer, "at": at, "delete": delete, "insert": insert}
    if name.endswith("counter"):
        return {"op": "incr", "path": pointer, "by": rng.randint(-1, 3)}
    if name in SETS:
        op = rng.choice(["include", "exclude"])
        return {"op": op, "path": pointer, "value": rng.choice([1, 2, 10, "x", [1]])}
    return None


def mutated(rng, value):
    """Return a copy of a plain value with a few changes, as a user's editor might make."""
    if isinstance(value, dict):
        kept = {key: mutated(rng, item) for key, item in value.items() if rng.random() < 0.9}
        return kept | ({rng.choice(KEYS): random_value(rng)} if rng.random() < 0.2 else {})
    if isinstance(value, list):
        items = [mutated(rng, item) for item in value if rng.random() < 0.9]
        if rng.random() < 0.3:
            items.insert(rng.randint(0, len(items)), random_value(rng))
        return rng.sample(items, len(items)) if rng.random() < 0.2 else items
    if isinstance(value, str) and rng.random() < 0.3:
        return value[1:] + rng.choice(WORDS[:5])
    return rng.choice(SCALARS) if rng.random() < 0.1 else value


def exact(value):
    """Return a form of a JSON value that tells 1, 1.0 and true apart."""
    return json.dumps(value, sort_keys=True)


def set_order(element):
    rank = [type(None), bool, int, str, list, dict].index(
        int if type(element) is float else type(element)
    )
    text = json.dumps(element, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return rank, element if 0 < rank < 4 else 0, text


def expected_after(value, op):
    """Return what a valid operation makes of a plain value when nothing is concurrent."""
    root = {"": copy.deepcopy(value)}

    def slot(pointer):
        parent, key = root, ""
        for token in parse(pointer):
            parent = parent[key]
            key = int(token) if isinstance(parent, list) else token
        return parent, key

    def add(item):
        parent, key = slot(op["path"])
        parent.insert(key, item) if isinstance(parent, list) else parent.update({key: item})

    kind, new = op["op"], op.get("value")
    if op.get("type") in SETS:
        new = sorted(new, key=set_order)
    if kind in ("move", "copy"):
        parent, key = slot(op["from"])
        add(parent.pop(key) if kind == "move" else copy.deepcopy(parent[key]))
        return root[""]
    parent, key = slot(op["path"])
    if kind == "add" or (kind == "ensure" and isinstance(parent, dict) and key not in parent):
        add(new)
    elif kind == "replace":
        parent[key] = new
    elif kind == "remove":
        del parent[key]
    elif kind == "incr":
        parent[key] += op["by"]
    elif kind == "splice":
        old = parent[key]
        parent[key] = old[: op["at"]] + op["insert"] + old[op["at"] + op["delete"] :]
    elif kind in ("include", "exclude"):
        others = [element for element in parent[key] if exact(element) != exact(new)]
        parent[key] = sorted(others + [new] * (kind == "include"), key=set_order)
    return root.get("")
