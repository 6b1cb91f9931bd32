"""Whom to dial in a space. Pure, so that a simulator can build the same graph."""

import hashlib
from collections.abc import Collection, Mapping
from functools import lru_cache

FULL_MESH_LIMIT = 32
RINGS = 4


def neighbours(
    device: str, roles: Mapping[str, str], unreachable: Collection[str] = ()
) -> set[str]:
    """Return the members that `device` should dial.

    A small space is a full mesh. In a large one the writers stand in several rings, each shuffled
    by a hash, and every device dials the next writer in each. Any one ring connects them all, and
    together they make a random graph whose diameter is logarithmic. An unreachable writer stays in
    the result, to be tried again, and the ring closes past it. Readers relay nothing, so nobody
    relies on them.
    """
    others = roles.keys() - {device}
    if len(roles) <= FULL_MESH_LIMIT:
        return others
    writers = [other for other in others if roles[other] != "reader"]
    chosen = set()
    for ring in range(RINGS):
        start = _position(ring, device)
        for writer in sorted(writers, key=lambda other: (_position(ring, other) - start) % 2**64):
            chosen.add(writer)
            if writer not in unreachable:
                break
    return chosen


@lru_cache(maxsize=16384)
def _position(ring: int, device: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{ring} {device}".encode()).digest()[:8])
