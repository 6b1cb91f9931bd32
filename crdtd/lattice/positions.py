"""Positions in a sequence. A position is one integer: its author's replica, then a counter.

Initial content has replica 0 and counts from 1, so every device gives it the same positions.
"""

from collections.abc import Iterator

from crdtd.lattice.runs import BLOCK, BLOCK_BITS

COUNTER_BITS = 48
START = 0
"""The root of the position tree. It stands before every element."""
LEFT, RIGHT = 0, 1

_COUNTER_MASK = (1 << COUNTER_BITS) - 1


def position_of(counter: int, replica: int) -> int:
    return replica << COUNTER_BITS | counter


def counter_of(position: int) -> int:
    return position & _COUNTER_MASK


def is_initial(position: int) -> bool:
    return position <= _COUNTER_MASK


def age(position: int) -> tuple[bool, int, int]:
    """Order positions so that each comes after all that its author knew."""
    return position > _COUNTER_MASK, position & _COUNTER_MASK, position


def hook(position: int, parent: int, side: int) -> int:
    """Encode where a position hangs in the tree; small when both have one author."""
    return (position - parent) << 1 | side


def unhook(position: int, encoded: int) -> tuple[int, int]:
    """Return the parent and the side."""
    return position - (encoded >> 1), encoded & 1


def position_key(position: int) -> str:
    return f"{position:x}"


def block_key(position: int) -> str:
    return f"{position >> BLOCK_BITS:x}"


def block_start(key: str) -> int:
    return int(key, 16) << BLOCK_BITS


def by_block(position: int, length: int) -> Iterator[tuple[int, int]]:
    """Cut a range of positions at block boundaries into `(position, length)`."""
    while length:
        step = min(length, BLOCK - position % BLOCK)
        yield position, step
        position, length = position + step, length - step
