"""What changed between two lists or two texts, in near-linear time on any input.

An edit is `(old_start, old_end, new_start, new_end)`: `old[old_start:old_end]` gives way to
`new[new_start:new_end]`. Edits ascend, and something unchanged lies between any two.
"""

from crdtd.diffing.sequences import Edit, sequence_edits
from crdtd.diffing.text import text_edits

__all__ = ["Edit", "sequence_edits", "text_edits"]
