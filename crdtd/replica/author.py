"""A replica id that this process writes under."""

from dataclasses import dataclass

from crdtd.document.transaction import Transaction
from crdtd.lattice.context import Context
from crdtd.lattice.delta import Header


@dataclass
class Author:
    replica: int = 0
    told: int = 0
    """The context's tick up to which this author's deltas have named what they depend on."""

    def header(
        self, context: Context, transaction: Transaction, changes: int, device: str
    ) -> Header:
        """Describe a transaction that was made in this context, which must then be recorded."""
        news = context.advanced_since(self.told)
        self.told = context.tick
        own = context.heads.get(self.replica)
        return Header(
            replica=self.replica,
            previous=own.counter if own else 0,
            previous_digest=own.digest if own else 0,
            first=transaction.dot[0],
            last=transaction.last,
            changes=changes,
            time=max(0, transaction.now // 1000),
            needs=tuple(head[:2] for head in news if head is not own),
            device="" if own else device,
            doc=transaction.cells.doc,
        )
