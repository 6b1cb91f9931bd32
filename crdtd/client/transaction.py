"""Collects operations and applies them all, or none."""

from collections.abc import Callable
from typing import Any, Self

from crdtd.client.reply import Reply
from crdtd.client.results import Operation


def given(**params: Any) -> dict[str, Any]:
    """The parameters that are not None. The daemon wants the others left out."""
    return {key: value for key, value in params.items() if value is not None}


class Transaction:
    """Use it with `with` or `async with`. Nothing is sent if the block raises."""

    def __init__(self, commit: Callable[[list[Operation]], Reply[str]]) -> None:
        self.ops: list[Operation] = []
        self.version: str | None = None  # set once it is on disk
        self._commit = commit

    def add(self, path: str, value: Any, *, type: str | None = None) -> None:
        self._record("add", path, value=value, **given(type=type))

    def replace(self, path: str, value: Any, *, type: str | None = None) -> None:
        self._record("replace", path, value=value, **given(type=type))

    def append(self, path: str, value: Any) -> None:
        self.add(f"{path}/-", value)

    def remove(self, path: str) -> None:
        self._record("remove", path)

    def move(self, source: str, path: str) -> None:
        self._record("move", path, **{"from": source})

    def copy(self, source: str, path: str) -> None:
        self._record("copy", path, **{"from": source})

    def test(self, path: str, value: Any) -> None:
        self._record("test", path, value=value)

    def ensure(self, path: str, type: str, value: Any = None) -> None:
        self._record("ensure", path, type=type, **given(value=value))

    def incr(self, path: str, by: int = 1) -> None:
        self._record("incr", path, by=by)

    def splice(
        self, path: str, at: int, delete: int = 0, insert: str | list[Any] | None = None
    ) -> None:
        self._record("splice", path, at=at, delete=delete, **given(insert=insert))

    def include(self, path: str, value: Any) -> None:
        self._record("include", path, value=value)

    def exclude(self, path: str, value: Any) -> None:
        self._record("exclude", path, value=value)

    def resolve(self, path: str, keep: str) -> None:
        self._record("resolve", path, keep=keep)

    def _record(self, op: str, path: str, **fields: Any) -> None:
        self.ops.append({"op": op, "path": path, **fields})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure and self.ops:
            self.version = self._commit(self.ops).result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        if not failure and self.ops:
            self.version = await self._commit(self.ops)
