"""Typed records as canonical CBOR, read without trusting the sender."""

from typing import Any, NoReturn

import cbor2
import msgspec


class Rejected(Exception):
    """Another device sent something malformed, forged or out of turn."""


def _refuse_tag(*_: object) -> NoReturn:
    raise ValueError("tags are not used")


class _NoTags(dict[int, Any]):
    def __missing__(self, tag: int) -> Any:
        return _refuse_tag


def encode(record: msgspec.Struct) -> bytes:
    return cbor2.dumps(msgspec.to_builtins(record, builtin_types=(bytes,)), canonical=True)


def decode(data: bytes, shape: Any) -> Any:
    """Return a record of type `shape`, ignoring fields that this version does not know."""
    try:
        plain = cbor2.loads(data, semantic_decoders=_NoTags(), max_depth=8, allow_indefinite=False)
        return msgspec.convert(plain, shape, builtin_types=(bytes,))
    except (cbor2.CBORDecodeError, msgspec.ValidationError, ValueError) as error:
        # The decoder's own text can quote the sender's bytes, and this one reaches the log.
        raise Rejected("a malformed message") from error
