"""The shapes of what the daemon sends. Results are plain dictionaries; events are objects."""

from typing import Any, Literal, NotRequired, TypedDict

import msgspec

Operation = dict[str, Any]
Offsets = Literal["codepoints", "utf-16", "utf-8"]


class Change(msgspec.Struct):
    """What happened to a watched value. `ops` are relative to the watched path."""

    doc: str
    ops: list[Operation]
    version: str
    device: str | None = None  # the author; None when several authors' edits were merged
    seq: int | None = None  # this client's last write that the change includes
    conflicts: int = 0
    created: bool = False
    deleted: bool = False
    # The watch could not resume. For one document, `ops` replaces the whole value.
    # For a prefix, `doc` and `ops` are empty: list the documents again.
    reset: bool = False
    more: bool = False  # other documents' changes are still to come: do not resume from here
    watch: Any = None


class Presence(msgspec.Struct):
    """Another client's presence in a document. `value` is None when it ends."""

    doc: str
    device: str
    client: Any
    value: Any = None
    watch: Any = None


class Snapshot(TypedDict):
    value: Any
    version: str
    types: NotRequired[dict[str, str]]


class Listed(TypedDict):
    doc: str
    value: NotRequired[Any]


class Listing(TypedDict):
    docs: list[Listed]
    more: bool
    version: str


class Candidate(TypedDict):
    id: str
    value: Any
    device: str
    device_name: str


class Conflict(TypedDict):
    doc: str
    path: str
    values: list[Candidate]  # winner first


class Location(TypedDict):
    path: str
    at: int | None
    version: str
