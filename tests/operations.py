"""Short ways to write operations."""


def remove(path):
    return {"op": "remove", "path": path}


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


def move(origin, path):
    return {"op": "move", "from": origin, "path": path}
