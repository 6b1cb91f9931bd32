"""What `status` says about a space."""

from contextlib import suppress
from dataclasses import dataclass

from crdtd.document import reading
from crdtd.document.document import Document
from crdtd.errors import StaleBase
from crdtd.replica import census, past
from crdtd.replica.state import State
from crdtd.space.engine import Engine

_RECOUNT_ALL = 200


@dataclass
class Summary:
    docs: int
    conflicts: int
    root: str
    alarms: list[str]
    holding_collection: list[str]


class Counter:
    """Counts documents and conflicts, looking again only at the documents that changed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._number = -1
        self._docs = 0
        self._conflicts: dict[str, int] = {}

    async def counts(self) -> tuple[int, dict[str, int]]:
        replica = self._engine.replica
        self._engine.flush()
        if self._number != replica.number:
            state = replica.state()
            counted = self._number, self._docs, self._conflicts
            docs, conflicts = await self._engine.in_thread(lambda: self._recount(state, *counted))
            self._number, self._docs, self._conflicts = state.number, docs, conflicts
        return self._docs, self._conflicts

    def _recount(
        self, state: State, since: int, docs: int, conflicts: dict[str, int]
    ) -> tuple[int, dict[str, int]]:
        replica = self._engine.replica
        with suppress(StaleBase):
            if (
                since >= 0
                and len(changed := past.documents_changed(replica, since, state.number))
                < _RECOUNT_ALL
            ):
                for doc in changed:
                    docs += reading.exists(Document(state.cells(doc)))
                    docs -= reading.exists(Document(past.cells_at(replica, doc, since)))
                conflicts = conflicts | {doc: census.count_in(state, doc) for doc in changed}
                return docs, {doc: count for doc, count in conflicts.items() if count}
        return sum(1 for _ in state.names()), census.conflicted(state)
