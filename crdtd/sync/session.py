"""One neighbour in one space: messages in, messages out."""

import math
from collections.abc import Iterator
from contextlib import suppress

from crdtd.errors import StorageError
from crdtd.lattice.context import Context, Head
from crdtd.lattice.delta import Delta, next_head
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import covers
from crdtd.lattice.validation import check_counter
from crdtd.replica.replica import Replica
from crdtd.replica.trail import Step, adopt, fork_in_snapshot, trail
from crdtd.store import landmarks
from crdtd.sync import messages as m
from crdtd.sync.board import Board
from crdtd.sync.fetch import Fetch
from crdtd.sync.inbox import Inbox
from crdtd.sync.source import Forked, Source

_MAX_FORKS = 4


class Session:
    """`Gossip` decides when a session announces and pulls."""

    def __init__(self, replica: Replica, board: Board, peer: str) -> None:
        self._replica = replica
        self._board = board
        self.peer = peer
        self.feed = board.open(peer)
        self.theirs = Context()
        """What the peer is known to have on disk."""
        self.greeted = False
        self.inbox = Inbox()
        self.fetch: Fetch | None = None
        self._offered_landmarks: list[landmarks.Landmark] = []
        self.pulling = False
        self.alarm: str | None = None
        """Why the two states must not be merged. Nothing more is exchanged once it is set."""
        self.their_trails: dict[int, list[Step]] = {}
        self._told_forks: set[int] = set()
        self.answered = 0
        self.last_heard = -math.inf
        self._source = Source(replica, self.theirs)
        self._ahead: set[int] = set()
        self._queue: list[m.Message] = []
        self._asked = 0
        self._announced: tuple[Context | None, int] = None, 0
        self._must_announce = True

    def lacking(self) -> list[Head]:
        """Return the peer's heads that we neither hold nor have waiting."""
        ours, theirs, reach = self._replica.context.vector, self.theirs.heads, self.inbox.reach
        self._ahead = {
            author for author in self._ahead if theirs[author].counter > ours.get(author, 0)
        }
        heads = (theirs[author] for author in sorted(self._ahead))
        return [h for h in heads if h.counter > reach(h.replica, ours.get(h.replica, 0))]

    def reconsider(self) -> None:
        """Our state went back, so we may lack again what we had."""
        self._ahead = set(self.theirs.heads)

    @property
    def has_news(self) -> bool:
        context = self._replica.context
        return self._announced != (context, context.tick)

    def announce(self) -> None:
        self._must_announce = True

    def pull(self) -> None:
        self.pulling = True
        self._say(m.Pull(self.inbox.dropped, tuple(self._latest_landmarks())))
        self.inbox.dropped = False

    def _latest_landmarks(self) -> Iterator[tuple[int, int]]:
        with suppress(StorageError):  # we are then offered all
            for author, counter in self._replica.context.vector.items():
                differs = self.theirs.vector.get(author, counter) != counter
                if differs and (at := self._replica.landmarks.latest(author, counter)):
                    yield author, at

    def ask(self) -> int:
        """Once `answered` reaches the result, `theirs` covers what the peer has now."""
        self._asked += 1
        self._queue.append(m.Ask(self._asked))
        return self._asked

    def probe(self) -> None:
        replica = self._replica
        if replica.snapshot.since == replica.number:
            self._queue.append(m.Probe(replica.context.fingerprint(), replica.tree.root))

    def tell_of_fork(self, replica: int) -> None:
        if replica not in self._told_forks and len(self._told_forks) < _MAX_FORKS:
            self._told_forks.add(replica)
            self._queue.append(m.Fork(replica, trail(self._replica, replica)))

    def end_repair(self) -> None:
        if self.fetch:
            self._say(m.Want([]))
            if not self.alarm and covers(self._replica.context.vector, self.fetch.context.vector):
                adopt(self._replica, self._offered_landmarks)
        self.fetch, self.pulling, self._offered_landmarks = None, False, []

    def fork_in_offer(self) -> int:
        """Return a replica whose writes a join with the offered snapshot would mix up, or 0."""
        assert self.fetch
        heads = self.fetch.context.heads.values()
        return fork_in_snapshot(self._replica, heads, self._offered_landmarks)

    def _say(self, message: m.Message) -> None:
        """Queue a message that relies on the peer knowing our progress."""
        self._must_announce = True
        if isinstance(message, m.Answer):
            self._queue = [queued for queued in self._queue if not isinstance(queued, m.Answer)]
        self._queue.append(message)

    def receive(self, message: m.Message, *, peer_writes: bool, we_write: bool) -> None:
        """Raises `Malformed` or `Forked`. Deltas only reach the inbox."""
        if not self.greeted and not isinstance(message, m.Progress):
            raise Malformed("a session must start with progress")
        match message:
            case m.Progress(heads):
                if not self.greeted and (forked := self._replica.forked_replica(heads)):
                    self.greeted = True
                    raise Forked(forked)
                self.greeted = True
                self._learn(heads)
            case m.Deltas(encoded) if peer_writes:
                self._take([Delta.parse(data) for data in encoded])
            case m.Offer() if peer_writes and self.pulling and not self.fetch:
                self._offered_landmarks = landmarks.unpack(message.landmarks)
                self.fetch = Fetch(self._replica.pages, self._replica.tree, message)
                self._learn(list(self.fetch.context.heads.values()))
                if forked := self.fork_in_offer():
                    raise Forked(forked)
                self._continue(self.fetch)
            case m.PageData(pages) if self.fetch:
                self.fetch.receive(pages)
                # Other peers may have brought us another history since the offer.
                if not self.fetch.outstanding and (forked := self.fork_in_offer()):
                    raise Forked(forked)
                self._continue(self.fetch)
            case m.Pull():
                reply = self._source.pull(message) if we_write else m.Done()
                if reply and reply not in self._queue:
                    self._queue.append(reply)
            case m.Want():
                self._source.want(message)
            case m.Done() | m.Offer() if not self.fetch:
                self.pulling, self._must_announce = False, True
            case m.Fork(replica, theirs):
                if len(self.their_trails) < _MAX_FORKS:
                    self.their_trails[replica] = theirs
                raise Forked(replica if replica in self._replica.context.vector else 0)
            case m.Probe():
                self._compare(message)
            case m.Ask(number):
                self._say(m.Answer(number))
            case m.Answer(number):
                self.answered = min(number, self._asked)
            case m.Notice(origin) if origin != self.peer and not peer_writes:
                pass  # a reader speaks only for itself, or it could forge a writer's stability
            case m.Notice() | m.Neighbours():
                self._board.receive(self.feed, message)
            case m.Deltas():
                self.inbox.clear()  # not from a writer, as far as we know yet

    def _learn(self, heads: list[Head]) -> None:
        for head in heads:
            check_counter(head.counter, self._replica.now())
            if self._replica.context.forked_from(head) or self._replica.is_outrun_by(head):
                raise Forked(head.replica)
            if head.counter:
                self.theirs.advance(head)
                self._ahead.add(head.replica)

    def _take(self, deltas: list[Delta]) -> None:
        for delta in deltas:
            header = delta.header
            check_counter(header.last, self._replica.now())
            if header.previous == self.theirs.vector.get(header.replica, 0):
                self._learn([next_head(self.theirs, header, delta.encoded)])
            self.inbox.add(delta)

    def _continue(self, fetch: Fetch) -> None:
        if want := fetch.step():
            self._queue.append(want)

    def _compare(self, probe: m.Probe) -> None:
        replica = self._replica
        if replica.snapshot.since != replica.number or probe.root == replica.tree.root:
            return
        if probe.fingerprint == replica.context.fingerprint():
            raise Forked(0)

    def outgoing(self, *, we_write: bool) -> list[m.Message]:
        """Return what to send next. It says nothing of what is not on our disk yet."""
        if self._replica.pending:
            return []
        messages: list[m.Message] = []
        opening = self._announced[0] is None
        if self.greeted and we_write and not opening and not self.alarm:
            messages += self._source.messages()
        if self._must_announce and (opening or self.has_news):
            context, (told, tick) = self._replica.context, self._announced
            messages.append(m.Progress(context.advanced_since(tick if told is context else 0)))
            self._announced = context, context.tick
        messages += self._queue
        self._queue, self._must_announce = [], False
        if self.feed.owed or self.feed.owes_neighbours:
            messages += self._board.messages(self.feed)
        return messages
