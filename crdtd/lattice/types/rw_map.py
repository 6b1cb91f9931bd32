"""The remove-wins map: a map whose keys are stored under the removals that their writer saw.

A removal starts a new epoch for its key, and only entries of the current epoch are read. So a write
that missed any removal is hidden, even if the key was added again.
"""

from hashlib import sha256

from crdtd.lattice.facts import Cell

_EPOCH_LENGTH = 16


def stored_key(key: str, removals: Cell) -> str:
    dots = ",".join(f"{counter}.{replica}" for counter, replica, _ in removals)
    return key + sha256(dots.encode()).hexdigest()[:_EPOCH_LENGTH]


def shown_key(stored: str) -> str:
    return stored[:-_EPOCH_LENGTH]
