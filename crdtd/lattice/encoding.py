"""CBOR and zstd, as the store and the wire use them. Decoding trusts nothing."""

import sys
from functools import cache
from itertools import pairwise
from typing import Any

import cbor2
import msgspec

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 1 << 30
_OWN_BLOCK_BYTES = 512
_BIG_INTEGER_TAGS = (2, 3)


class Malformed(Exception):
    """Bytes from a peer, a backup or the disk are not what they claim to be."""


def _refuse_tag(*_: object) -> None:
    raise Malformed("unexpected CBOR tag")


class _OnlyBigIntegers(dict[int, Any]):
    def __missing__(self, tag: int) -> Any:
        if tag in _BIG_INTEGER_TAGS:
            raise KeyError(tag)
        return _refuse_tag


_TAGS = _OnlyBigIntegers()


def encode(value: object) -> bytes:
    """Encode arrays and scalars. Without maps, the encoding is deterministic."""
    return cbor2.dumps(value)


def decode_unchecked(data: bytes) -> Any:
    """Decode, with arrays as tuples."""
    try:
        return cbor2.loads(
            data, semantic_decoders=_TAGS, max_depth=16, allow_indefinite=False, immutable=True
        )
    except cbor2.CBORDecodeError as error:
        raise Malformed(f"bad CBOR: {error}") from error


@cache
def _holder(shape: Any) -> Any:
    """msgspec analyses a shape at every call, unless it is the field of a struct."""
    return msgspec.defstruct("Holder", [("value", shape)], array_like=True)


def check(value: object, shape: Any) -> Any:
    try:
        return msgspec.convert((value,), _holder(shape), builtin_types=(bytes,)).value
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from error


def decode(data: bytes, shape: Any) -> Any:
    return check(decode_unchecked(data), shape)


def compress(*columns: bytes) -> bytes:
    """Make one frame, in which each sizeable column has a block with its own symbol table."""
    # Short matches in ids and hashes are chance, and cost more than the letters they replace.
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.min_match: 6})
    compressor.set_pledged_input_size(sum(map(len, columns)))
    blocks = []
    for column, following in pairwise(columns):
        apart = len(following) >= _OWN_BLOCK_BYTES
        blocks.append(
            compressor.compress(column, compressor.FLUSH_BLOCK if apart else compressor.CONTINUE)
        )
    return b"".join([*blocks, compressor.compress(columns[-1], compressor.FLUSH_FRAME)])


def decompress(data: bytes, limit: int = MAX_BYTES) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        plain = decompressor.decompress(data, max_length=limit)
    except zstd.ZstdError as error:
        raise Malformed(f"bad compression: {error}") from error
    if not decompressor.eof or decompressor.unused_data:
        raise Malformed("compressed data is cut short, too large or followed by more")
    return plain
