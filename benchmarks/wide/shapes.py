"""Documents of shapes that the other workloads do not have."""

from benchmarks import inputs

SCRIPTS = "naïve Ελληνικά 日本語 العربية 🐋🌊\n"


def wide(size: int) -> object:
    return inputs.entries(size)


def deep(size: int) -> object:
    value: object = "leaf"
    for level in range(size):
        value = {"level": level, "next": value}
    return value


def long_keys(size: int) -> object:
    return {f"{'k' * size}{index}": index for index in range(100)}


def large_value(size: int) -> object:
    return {"value": inputs.rng.randbytes(size // 2).hex()}


def records(size: int) -> dict[str, list]:
    """Many small containers."""
    items = [
        {"id": i, "title": inputs.value(), "tags": ["a", "b"], "at": {"x": i}} for i in range(size)
    ]
    return {"items": items}


def prose(size: int) -> str:
    return (SCRIPTS * (size // len(SCRIPTS) + 1))[:size]
