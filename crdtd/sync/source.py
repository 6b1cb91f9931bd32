"""The sending side of a session: pushed deltas, catch-up from the log, and pages."""

from collections import deque

from crdtd.lattice.context import Context
from crdtd.lattice.delta import Delta
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import covers
from crdtd.replica.replica import Replica
from crdtd.store import landmarks
from crdtd.store.tree import Tree
from crdtd.sync.messages import Deltas, Done, Message, Offer, PageData, Pull, Want

SLICE_BYTES = 1 << 16
"""About how much one message holds: a few milliseconds of the receiver's time."""
_DELTA_COST = 400
"""Counted for each delta beside its bytes, since even the smallest takes a while to apply."""
_MAX_CATCH_UP_BYTES = 4 << 20
_MAX_WANTED = 1 << 22


class Forked(Exception):
    """The two sides hold different histories of one replica."""

    def __init__(self, replica: int) -> None:
        self.replica = replica


class Source:
    """Keeps only a cursor into the log, so a stalled peer costs no memory."""

    def __init__(self, replica: Replica, theirs: Context) -> None:
        self._replica = replica
        self._theirs = theirs
        self._sent: dict[int, int] = {}
        self._cursor = replica.durable
        self._serving = False
        self._offered: Tree | None = None
        self._wanted: deque[bytes] = deque()

    @property
    def is_current(self) -> bool:
        return self._cursor >= self._replica.durable

    def _known(self, replica: int) -> int:
        return max(self._theirs.vector.get(replica, 0), self._sent.get(replica, 0))

    def pull(self, request: Pull) -> Offer | None:
        """Start sending what the peer lacks from the log, or return an offer of pages."""
        replica, log = self._replica, self._replica.log
        if request.resend:
            self._sent.clear()
        known = {author: self._known(author) for author in replica.context.vector}
        lacking = [
            author for author, last in replica.context.vector.items() if last > known[author]
        ]
        firsts = [entry for author in lacking if (entry := log.entry_after(author, known[author]))]
        for entry in firsts:
            if Delta.load(entry.delta).contradicts(self._theirs):
                raise Forked(entry.replica)
        if not covers(known, log.floor()) or self._pages_are_cheaper(known, lacking):
            return self._offer(dict(request.landmarks))
        self._cursor = min([self._cursor, *(entry.number - 1 for entry in firsts)])
        self._serving = True
        return None

    def _pages_are_cheaper(self, known: dict[int, int], lacking: list[int]) -> bool:
        replica = self._replica
        if not lacking or not replica.snapshot.number:
            return False
        if not any(known.values()):
            return True  # and a newcomer gets nothing that was deleted before it came
        folded = replica.snapshot.context().vector
        # A peer that has written meanwhile cannot just adopt pages: it joins them row by row.
        most = _MAX_CATCH_UP_BYTES * (1 if covers(folded, self._theirs.vector) else 4)
        costs = (
            replica.log.cost_after(a, known[a], folded.get(a, 0), most // 200) for a in lacking
        )
        return sum(costs) >= most

    def _offer(self, their_latest: dict[int, int]) -> Offer:
        snapshot, pages = self._replica.snapshot, self._replica.pages
        self._offered = Tree(pages, snapshot.root)
        self._wanted.clear()
        root_page = pages.checked(snapshot.root) if snapshot.root else b""
        vectors = snapshot.context().vector, self._theirs.vector
        marks = self._replica.landmarks.for_peer(*vectors, their_latest)[-landmarks.KEPT :]
        return Offer(snapshot.root, root_page, snapshot.packed_context, landmarks.pack(marks))

    def want(self, message: Want) -> None:
        if self._offered is None:
            raise Malformed("pages wanted without an offer")
        if not message.children:
            self._offered = None
            self._wanted.clear()
        pages = self._replica.pages
        for digest, bits in message.children:
            page = pages.read(digest) if pages.present([digest]) else None
            if (
                not page
                or not page.level
                or bits >> len(page.keys)
                or len(self._wanted) > _MAX_WANTED
            ):
                raise Malformed("wanted pages that were not offered")
            self._wanted += [child for i, child in enumerate(page.values[0]) if bits >> i & 1]

    def messages(self) -> list[Message]:
        messages: list[Message] = []
        if not self.is_current and (deltas := self._deltas()):
            messages.append(Deltas(deltas))
        if self._serving and self.is_current:
            self._serving = False
            messages.append(Done())
        pages, size = [], 0
        while self._wanted and size < SLICE_BYTES:
            pages.append(self._replica.pages.checked(self._wanted.popleft()))
            size += len(pages[-1])
        return [*messages, PageData(pages)] if pages else messages

    def _deltas(self) -> list[bytes]:
        """Return the next deltas that are our own or were pulled, and follow on from the last."""
        deltas, size = [], 0
        own = self._replica.own_replicas
        for entry in self._replica.entries_after(self._cursor):
            due = entry.delta and (self._serving or entry.replica in own)
            if due and entry.previous == self._known(entry.replica):
                deltas.append(entry.delta)
                self._sent[entry.replica] = entry.last
                if (size := size + len(entry.delta) + _DELTA_COST) > SLICE_BYTES:
                    self._cursor = entry.number
                    return deltas
        self._cursor = self._replica.durable
        return deltas
