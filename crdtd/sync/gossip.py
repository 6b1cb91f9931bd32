"""All of a space's sessions: who is told of progress when, and from whom to pull.

An author pushes its own deltas. Everything else is pulled, from one neighbour at a time and only
if its author is not about to deliver it, so that each delta arrives about once.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from crdtd.errors import StorageError
from crdtd.lattice.context import Context
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import covers
from crdtd.replica.replica import Replica
from crdtd.replica.trail import remember_fork
from crdtd.sync import messages
from crdtd.sync.board import Board
from crdtd.sync.messages import PeerError
from crdtd.sync.session import Session
from crdtd.sync.source import Forked

WRITERS = ("admin", "writer")
_ANNOUNCE_INTERVAL = 0.02  # seconds, for each neighbour that we have
_AUTHOR_GRACE = 1.0
_PULL_PATIENCE = 2.0
_RETRY_DELAY = 2.0
_RESUME_WINDOW = 600.0

_FORK = (
    "holds writes that contradict this device's, as happens when a running machine is copied, so "
    "the two have stopped syncing this space. Both keep their data. Run `crdtd unfork` on one "
    "side: see 'A forked device' in the reliability manual."
)


@dataclass
class _Pacing:
    announce_after: float = -math.inf
    pull_after: float = -math.inf
    awaited: dict[int, int] = field(default_factory=dict)
    """What the neighbour had, that its authors should deliver by `awaited_until`."""
    awaited_until: float = math.inf
    pulled_at: int | None = None
    """Our state's number when the last pull began, until its outcome is judged."""


class Gossip:
    def __init__(self, replica: Replica, clock: Callable[[], float]) -> None:
        """`clock` is monotonic, in seconds."""
        self._replica = replica
        self._clock = clock
        self._pacing: dict[Session, _Pacing] = {}
        self._fetch_cut_at = -math.inf
        self.board = Board(replica.device)
        self.roles: Mapping[str, str] = {}
        self.last_known: dict[str, Context] = {}
        """What each peer had, also after it has gone."""

    @property
    def sessions(self) -> list[Session]:
        return list(self._pacing)

    def writes(self, device: str) -> bool:
        return self.roles.get(device) in WRITERS

    @property
    def needs_loose_pages(self) -> bool:
        """Whether a repair is under way or may resume, so that no page may be swept."""
        resumable = self._clock() < self._fetch_cut_at + _RESUME_WINDOW
        return resumable or any(session.fetch for session in self._pacing)

    def open(self, peer: str) -> Session:
        session = Session(self._replica, self.board, peer)
        self._pacing[session] = _Pacing()
        return session

    def close(self, session: Session) -> None:
        if self._pacing.pop(session, None):
            self.board.close(session.feed)
            self._cut_fetch(session)

    def _cut_fetch(self, session: Session) -> None:
        """A fetch that failed at its last page would look complete, and be joined."""
        if session.fetch:
            session.fetch, self._fetch_cut_at = None, self._clock()

    def receive(self, session: Session, encoded: list[bytes]) -> None:
        """Handle a neighbour's messages; then commit. Raises `PeerError` or `StorageError`."""
        session.last_heard = self._clock()
        roles = {
            "peer_writes": self.writes(session.peer),
            "we_write": self.writes(self._replica.device),
        }
        try:
            for message in map(messages.decode, encoded):
                try:
                    if not session.alarm or type(message) is messages.Fork:
                        session.receive(message, **roles)
                except Forked as fork:
                    self._raise_alarm(session, fork.replica)
        except Malformed as error:
            session.inbox.clear()
            self._cut_fetch(session)
            raise PeerError(f"sent a bad message: {error}") from error
        except StorageError:
            self._cut_fetch(session)
            raise
        if session.greeted:
            self.last_known[session.peer] = session.theirs
        self.deliver()

    def deliver(self) -> None:
        """Apply whatever has become ready in any inbox."""
        progressed = True
        while progressed:
            progressed = False
            for session in self._pacing:
                if session.inbox and self.writes(session.peer):
                    progressed |= session.inbox.deliver(self._replica)
                    if session.inbox.forked:
                        self._raise_alarm(session, session.inbox.forked)

    def _raise_alarm(self, session: Session, replica: int) -> None:
        session.alarm = _FORK
        session.inbox.clear()
        session.end_repair()
        session.tell_of_fork(replica)
        if replica and self.writes(session.peer):
            remember_fork(self._replica, replica)
        if replica in self._replica.own_replicas:
            self._replica.renew_identity()

    def fetched(self) -> Session | None:
        """Return a session whose snapshot is all here. Join it, then call its `end_repair`."""
        for session in self._pacing:
            if session.fetch and not session.fetch.outstanding:
                if self.writes(session.peer):
                    return session
                session.end_repair()
        return None

    def storage_failed(self) -> None:
        """Forget what could not be stored, and ask for it again later."""
        for session, pacing in self._pacing.items():
            session.inbox.clear()
            session.reconsider()
            pacing.pull_after = self._clock() + _RETRY_DELAY

    def outgoing(self, session: Session) -> list[bytes]:
        said = session.outgoing(we_write=self.writes(self._replica.device))
        return [messages.encode(message) for message in said]

    def advance(self) -> float:
        """Start the announcements and pulls that are due. Returns when to be called again."""
        now, deadline = self._clock(), math.inf
        busy_until = max((self._busy_until(s) for s in self._pacing if s.pulling), default=0.0)
        for session, pacing in self._pacing.items():
            if session.has_news:
                if now >= pacing.announce_after:
                    session.announce()
                    pacing.announce_after = now + _ANNOUNCE_INTERVAL * len(self._pacing)
                deadline = min(deadline, pacing.announce_after)
            if session.pulling or session.alarm or not self.writes(session.peer):
                continue
            due = max(self._pull_due(session, pacing, now), pacing.pull_after, busy_until)
            if due <= now:
                session.pull()
                session.last_heard, pacing.pulled_at = now, self._replica.number
                pacing.awaited_until = math.inf
                busy_until = self._busy_until(session)
            else:
                deadline = min(deadline, due)
        return deadline

    def _busy_until(self, session: Session) -> float:
        joining = session.fetch and not session.fetch.outstanding
        return (self._clock() if joining else session.last_heard) + _PULL_PATIENCE

    def _pull_due(self, session: Session, pacing: _Pacing, now: float) -> float:
        lacking = session.lacking()
        fruitless, pacing.pulled_at = pacing.pulled_at == self._replica.number, None
        if not lacking:
            pacing.awaited_until = math.inf
            return math.inf
        if fruitless:
            pacing.pull_after = now + _RETRY_DELAY / 10
        pushers = {s.peer for s in self._pacing if s is not session and self.writes(s.peer)}
        if any(head.device not in pushers or head.device == session.peer for head in lacking):
            return now
        if pacing.awaited_until == math.inf or covers(self._replica.context.vector, pacing.awaited):
            pacing.awaited = {head.replica: head.counter for head in lacking}
            pacing.awaited_until = now + _AUTHOR_GRACE
        return pacing.awaited_until
