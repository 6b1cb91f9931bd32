"""JSON-RPC lines: requests out, answers and notifications in."""

import json
from typing import Any

import msgspec

from crdtd.errors import ERRORS_BY_KIND, CrdtdError, Invalid

PROTOCOL = 1


class Failure(msgspec.Struct):
    message: str
    data: dict[str, Any] = {}

    def exception(self) -> CrdtdError:
        error = ERRORS_BY_KIND.get(self.data.get("kind", ""), CrdtdError)(self.message)
        error.details = {key: value for key, value in self.data.items() if key != "kind"}
        return error


class Message(msgspec.Struct, gc=False):
    id: int | None = None
    result: Any = None
    error: Failure | None = None
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw()


_encode = msgspec.json.Encoder().encode
_decode_lines = msgspec.json.Decoder(Message).decode_lines


def encode_params(params: dict[str, Any]) -> bytes:
    try:
        encoded = _encode(params)
        if b"null" in encoded:
            # The fast encoder writes NaN and infinity as null. This one refuses them.
            json.dumps(msgspec.to_builtins(params), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(
            f"The request cannot be written as JSON ({error}). "
            "Use finite numbers, valid Unicode, booleans, None, lists and dictionaries."
        ) from None
    return encoded


def encode_request(number: int, method: str, params: bytes, seq: int | None) -> bytes:
    if seq is not None:
        params = b'{"seq":%d,%b' % (seq, params[1:])
    return b'{"jsonrpc":"2.0","id":%d,"method":%b,"params":%b}\n' % (
        number,
        _encode(method),
        params,
    )


class LineReader:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, data: bytes) -> list[Message]:
        """Return the messages that `data` completes."""
        lines, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._unfinished.append(data)
            return []
        lines = b"".join([*self._unfinished, lines])
        self._unfinished = [rest]
        return _decode_lines(lines)
