"""A replica id that this process writes under."""

from dataclasses import dataclass
from hashlib import sha256

from crdtd.document.transaction import Transaction
from crdtd.lattice.context import Context
from crdtd.lattice.delta import Header


@dataclass
class Author:
    replica: int = 0
    told: int = 0
    """The context's tick up to which this author's deltas have named what they depend on."""
    secret: int = 0
    last_landmark: Header | None = None

    def gap(self, previous: int) -> int:
        """Return how far a landmark at this counter is from the last."""
        return previous - self.last_landmark.previous if self.last_landmark else 0

    def wrote(self, header: Header) -> None:
        if header.landmark:
            self.last_landmark = header

    def header(
        self, context: Context, transaction: Transaction, changes: int, device: str
    ) -> Header:
        """Describe a transaction that was made in this context, which must then be recorded."""
        news = context.advanced_since(self.told)
        self.told = context.tick
        own = context.heads.get(self.replica)
        header = Header(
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
        if not self.last_landmark or self.last_landmark.time != header.time:
            salt = sha256(b"%d %d" % (self.secret, header.previous)).digest()[:8]
            header = header._replace(landmark=(self.gap(header.previous), salt))
        self.wrote(header)
        return header
