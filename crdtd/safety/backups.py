"""The backup file: a heading, then records that each start with their length, then a SHA-256.

A space is one `_Start` record and then records of its pages, breadth first, which is the order in
which a repair asks for them. So a backup is checked by the code that checks a peer.
"""

import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import IO, Annotated, NamedTuple

from msgspec import Meta

from crdtd.errors import Invalid
from crdtd.lattice import encoding, validation
from crdtd.lattice.encoding import Malformed
from crdtd.replica.state import State
from crdtd.store import landmarks
from crdtd.store.database import Database
from crdtd.store.landmarks import Landmark
from crdtd.store.pages import Pages
from crdtd.store.tree import EMPTY, Tree
from crdtd.sync.fetch import Fetch
from crdtd.sync.messages import Offer

FORMAT = 1
_HEADING = b"crdtd backup, format %d\n"
_ANY_HEADING = re.compile(rb"crdtd backup, format ([0-9]{1,9})\n")
_RECORD_BYTES = 1 << 20
_LENGTH_BYTES = 4
_DIGEST_BYTES = 32


class _Start(NamedTuple):
    id: Annotated[str, Meta(max_length=128)]
    name: Annotated[str, Meta(max_length=128)]
    keeps_history: bool
    root: bytes
    root_page: bytes
    context: bytes
    landmarks: bytes


@dataclass
class Saved:
    """One space, as it was at one moment."""

    id: str
    name: str
    keeps_history: bool
    state: State
    landmarks: list[Landmark]


def write(spaces: Sequence[Saved]) -> Iterator[bytes]:
    """Yield a backup in pieces. It writes nothing to the stores, so a full disk is no obstacle."""
    digest = sha256(heading := _HEADING % FORMAT)
    yield heading
    for space in spaces:
        for record in _records(space):
            body = encoding.encode(record)
            digest.update(piece := len(body).to_bytes(_LENGTH_BYTES) + body)
            yield piece
    yield digest.digest()


def _records(space: Saved) -> Iterator[Sequence[object]]:
    tree = space.state.fold_aside()
    pages, root = tree.pages, tree.root
    context = encoding.compress(space.state.context.encode())
    root_page = pages.checked(root) if root else b""
    marks = landmarks.pack(space.landmarks)
    yield tuple(_Start(space.id, space.name, space.keeps_history, root, root_page, context, marks))
    batch, size = [], 0
    for digest in _descendants(pages, root):
        batch.append(pages.checked(digest))
        if (size := size + len(batch[-1])) > _RECORD_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _descendants(pages: Pages, root: bytes) -> Iterator[bytes]:
    branches = deque([root] if root else [])
    while branches:
        if (page := pages.read(branches.popleft())).level:
            yield from page.values[0]
            branches += page.values[0] if page.level > 1 else ()


def read(file: IO[bytes]) -> list[Saved]:
    """Check a whole backup, trusting nothing, and return its spaces, held in memory."""
    try:
        records = _read_records(file, *_check_envelope(file))
        return [_read_space(encoding.decode(first, _Start), records) for first in records]
    except Malformed as error:
        raise Invalid(
            f"This backup is damaged ({str(error)[:200]}), so nothing was changed. "
            "Copy it again from its source, or use another."
        ) from error


def check_heading(start: bytes) -> int:
    """Return the heading's length."""
    if not (heading := _ANY_HEADING.match(start)):
        raise Invalid("That is not a crdtd backup. Give a file that `crdtd backup` wrote.")
    if int(heading[1]) > FORMAT:
        raise Invalid(
            f"This backup has format {int(heading[1])}, and this crdtd reads up to {FORMAT}. "
            "Upgrade crdtd; nothing was changed."
        )
    return heading.end()


def _check_envelope(file: IO[bytes]) -> tuple[int, int]:
    """Return where the records start and end."""
    end = file.seek(0, os.SEEK_END) - _DIGEST_BYTES
    file.seek(0)
    start, digest = check_heading(file.read(64)), sha256()
    file.seek(0)
    while file.tell() < end:
        digest.update(file.read(min(_RECORD_BYTES, end - file.tell())))
    if file.read() != digest.digest():
        raise Malformed("it is cut short, or some bytes have changed")
    return start, end


def _read_records(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    while file.tell() < end:
        length = int.from_bytes(file.read(_LENGTH_BYTES))
        if length > min(end - file.tell(), encoding.MAX_BYTES):
            raise Malformed("a record is too long")
        yield file.read(length)


def _read_space(start: _Start, records: Iterator[bytes]) -> Saved:
    pages = Pages(Database(None))
    fetch = Fetch(pages, Tree(pages, EMPTY), Offer(start.root, start.root_page, start.context))
    validation.check_counter(fetch.context.clock, time.time())
    while fetch.outstanding:
        if (record := next(records, None)) is None:
            raise Malformed("some pages are missing")
        for page in encoding.decode(record, list[bytes]):
            fetch.receive([page])
        fetch.step()
    fetch.store()
    state = State(0, fetch.context, fetch.tree, {})
    return Saved(
        start.id, start.name, start.keeps_history, state, landmarks.unpack(start.landmarks)
    )
