"""JSON-RPC 2.0 framing: requests in, replies out."""

import logging
import traceback
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import Raw

from crdtd.document.requests import check_digits
from crdtd.errors import CrdtdError, Invalid, TooLarge

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 128 << 20
NO_ID = Raw()
NULL = Raw(b"null")
PARSE_ERROR, INVALID_REQUEST, NO_SUCH_METHOD, INVALID_PARAMS = -32700, -32600, -32601, -32602
_INTERNAL_ERROR, _REFUSED = -32603, -32000
_EXAMPLE = '{"jsonrpc": "2.0", "id": 1, "method": "get", "params": {"doc": "notes"}}'


class Request(msgspec.Struct, gc=False):
    method: str
    params: Raw = Raw(b"{}")
    id: Raw = NO_ID
    jsonrpc: Literal["2.0"] = "2.0"


class _Identified(msgspec.Struct):
    id: int | float | str | None = None


class BadRequest(Invalid):
    def __init__(self, code: int, message: str, request_id: Raw = NULL) -> None:
        super().__init__(message)
        self.code = code
        self.request_id = request_id


_encode_lines = msgspec.json.Encoder().encode_lines
_id_of = attrgetter("id")
_decode_request = msgspec.json.Decoder(Request).decode


def _too_deep() -> TooLarge:
    return TooLarge("The request nests too deeply. Flatten the value.")


def _check_ids(requests: list[Request]) -> None:
    """They are echoed as they came, so they must be UTF-8."""
    b",".join(map(_id_of, requests)).decode()


def parse_all(lines: list[bytes]) -> Sequence[Request | CrdtdError]:
    """Parse the lines that are not blank, without a Python step for each if all are sound."""
    if len(lines) > 1:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            requests = list(map(_decode_request, lines))
            _check_ids(requests)
            return requests
    return [parse(line) for line in lines if line and not line.isspace()]


def parse(line: bytes) -> Request | CrdtdError:
    try:
        request = _decode_request(line)
        if not line.isascii():
            _check_ids([request])
    except msgspec.ValidationError as error:
        message = f"That is no request: {error}. Send one object per line, such as {_EXAMPLE}."
        return BadRequest(INVALID_REQUEST, message, _id_in(line))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        message = f"The line is not valid JSON in UTF-8: {error}. Send one request per line."
        return BadRequest(PARSE_ERROR, message)
    except RecursionError:
        return _too_deep()
    return request


def _id_in(line: bytes) -> Raw:
    try:
        return Raw(msgspec.json.encode(msgspec.json.decode(line, type=_Identified).id))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return NULL


def parameters(request: Request, decoder: msgspec.json.Decoder[Any]) -> Any:
    try:
        return decoder.decode(request.params)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        check_digits(error)
        raise BadRequest(
            INVALID_PARAMS,
            f"Bad parameters for `{request.method}`: {str(error)[:300]}. "
            "They go by name, in an object; `rpc.discover` describes them.",
        ) from error
    except RecursionError as error:
        raise _too_deep() from error


def _line(message: dict[str, object]) -> bytes:
    return _encode_lines([{"jsonrpc": "2.0", **message}])


def result(request_id: Raw, value: object) -> bytes:
    return b"" if request_id is NO_ID else _line({"id": request_id, "result": value})


def failure(request_id: Raw, error: Exception) -> bytes:
    if not isinstance(error, CrdtdError):
        # Without the exception's message, which may quote a document.
        log.error(
            "A request failed: %r\n%s",
            type(error),
            "".join(traceback.format_tb(error.__traceback__)),
        )
        error = CrdtdError("crdtd has a bug, and changed nothing. Please report it with its log.")
    if request_id is NO_ID:
        return b""
    codes = {"invalid": INVALID_PARAMS, "internal": _INTERNAL_ERROR}
    code = error.code if isinstance(error, BadRequest) else codes.get(error.kind, _REFUSED)
    body = {"code": code, "message": str(error), "data": {**error.details, "kind": error.kind}}
    return _line({"id": request_id, "error": body})


def notification(method: str, params: object) -> bytes:
    return _line({"method": method, "params": params})
