"""How many documents and conflicts a space has, without opening every document."""

from crdtd.document import conflicts
from crdtd.document.document import Document
from crdtd.lattice import slots
from crdtd.replica.state import State


def conflicted(state: State) -> dict[str, int]:
    """Return the documents that have conflicts, with their counts."""
    suspects = {slots.unqualify(section)[0] for section, _ in state.tree.notable("")}
    counts = {doc: count_in(state, doc) for doc in sorted(suspects | state.overlays.keys())}
    return {doc: count for doc, count in counts.items() if count}


def count_in(state: State, doc: str) -> int:
    return conflicts.count(Document(state.cells(doc)))
