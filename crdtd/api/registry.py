"""The table of socket methods. A handler's annotations are its schema."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

import msgspec

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Params(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A method's named parameters. Unknown ones are refused, so a typo cannot pass silently."""


class Empty(msgspec.Struct):
    """The result `{}`."""


@dataclass(frozen=True)
class Method:
    handler: Callable[..., Any]
    params: type[msgspec.Struct]
    result: Any
    decoder: msgspec.json.Decoder[Any]
    summary: str
    in_order: bool


METHODS: dict[str, Method] = {}


def method(name: str, *, in_order: bool = True) -> Callable[[Handler], Handler]:
    """Register `async def handler(connection, params: SomeParams) -> SomeStruct`.

    A method that waits on other devices passes `in_order=False`, so later requests overtake it.
    """

    def register(handler: Handler) -> Handler:
        hints = get_type_hints(handler)
        params = hints["params"]
        summary = inspect.getdoc(handler) or ""
        decoder = msgspec.json.Decoder(params)
        METHODS[name] = Method(handler, params, hints["return"], decoder, summary, in_order)
        return handler

    return register
