"""Object ids and the payloads that registers hold.

An id is a type's letter, a letter for how the object came to be, and a unique stem.
"""

from base64 import urlsafe_b64encode
from functools import lru_cache
from hashlib import sha256
from typing import Any

from crdtd.lattice.slots import Place

MAP, RW_MAP, LIST, TEXT, COUNTER, G_COUNTER = "m", "M", "l", "t", "n", "N"
SET, RW_SET, G_SET, TWO_PHASE_SET, LWW_SET = "s", "S", "g", "p", "w"
ITEM = "i"
"""A scalar in a list. It has an identity, so that it can move, but is no container."""

TYPE_NAMES = {
    MAP: "map",
    RW_MAP: "rw-map",
    LIST: "list",
    TEXT: "text",
    COUNTER: "counter",
    G_COUNTER: "g-counter",
    SET: "set",
    RW_SET: "rw-set",
    G_SET: "g-set",
    TWO_PHASE_SET: "2p-set",
    LWW_SET: "lww-set",
}
TYPES_BY_NAME = {name: letter for letter, name in TYPE_NAMES.items()}
MAPS = (MAP, RW_MAP)
SEQUENCES = (LIST, TEXT)
COUNTERS = (COUNTER, G_COUNTER)

ASSIGNED = "a"  # unique to the write that made it
NAMED = "n"  # the same on every device that names the same path
SEEDED = "s"  # part of a named list's initial content

Payload = Any
"""A JSON scalar, `bytes`, or a tuple that starts with one of the tags below."""
LINK = 0  # (LINK, object id)
STAMPED = 1  # (STAMPED, hybrid clock, scalar)
CLEARED = (2,)  # no value: shadows initial content, and keeps a removed document findable
MOVED = 3  # (MOVED, item id, payload): never stored, only read


def linked(payload: Payload) -> str | None:
    """Return the container that a payload stands for, if any."""
    return payload[1] if type(payload) is tuple and payload[0] == LINK else None


def moved_item(payload: Payload) -> str | None:
    return payload[1] if type(payload) is tuple and payload[0] == MOVED else None


def unwrapped(payload: Payload) -> Payload:
    return payload[2] if moved_item(payload) else payload


@lru_cache(maxsize=16)
def replica_key(replica: int) -> str:
    return urlsafe_b64encode(replica.to_bytes(8))[:11].decode()


def assigned_id(kind: str, replica: int, counter: int) -> str:
    return f"{kind}{ASSIGNED}{replica_key(replica)}{counter:x}"


def named_id(kind: str, place: Place, generation: int, initial: bytes = b"") -> str:
    parent, key = place
    digest = sha256(f"{kind}{parent}\0{generation}\0{len(key)}\0{key}".encode() + initial).digest()
    return f"{kind}{NAMED}{urlsafe_b64encode(digest[:15]).decode()}"


def seeded_id(kind: str, named: str, number: int) -> str:
    return f"{kind}{SEEDED}{named[2:]}{number:x}"


def item_id(place: Place) -> str:
    return f"{ITEM}{place[0]}#{place[1]}"


def item_home(item: str) -> Place:
    """Return the list position where an item was created, which keeps its later values."""
    container, _, key = item[1:].partition("#")
    return container, key
