"""The client's protocol logic, without sockets or clocks: bytes in, bytes out.

A session lasts across connections. Each connection opens with `hello`; once that is answered, the
session reopens its watches, restores its presence and sends whatever is unanswered. A request that
was already sent goes again only if a repeat is harmless: a read, or a write that has a `seq`.
"""

import itertools
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from crdtd.client import wire
from crdtd.client.errors import ConnectionLost, DaemonUnreachable, Dropped
from crdtd.client.reply import Reply, Waiter
from crdtd.client.results import Change, Offsets, Presence
from crdtd.client.watch import Watch
from crdtd.errors import CrdtdError, Invalid

NUMBERED = frozenset({"apply", "put", "delete", "revert"})
READS = frozenset(
    {"get", "list", "conflicts", "anchor", "locate", "history", "status", "wait", "rpc.discover"}
)
REPEATABLE = READS | {"watch", "presence"}
OVERTAKEN = frozenset({"wait", "join"})  # the daemon answers later requests while these run

_decode_change = msgspec.json.Decoder(Change).decode
_decode_presence = msgspec.json.Decoder(Presence).decode


class Session:
    def __init__(self, waiter: Waiter, name: str | None, offsets: Offsets) -> None:
        self.waiter = waiter
        self.name = name
        self.offsets = offsets
        self.device = ""
        self.greeted = False
        self.refusal: CrdtdError | None = None  # why the daemon turned down our hello
        # The app's code to run, in order. It runs outside the session, so it may make requests.
        self.callbacks: deque[Callable[[], object]] = deque()
        self.unanswered: dict[int, Reply[Any]] = {}
        self.unsent: list[int] = []
        self._numbers = itertools.count(1)
        self._reader = wire.LineReader()
        self._next_seq: int | None = None  # None until a hello says where we stand
        self._applied_seq = 0
        self._watches: list[Watch] = []
        self._watches_by_id: dict[Any, Watch] = {}
        self._presence: dict[str, bytes] = {}
        self._greeting: list[int] = []
        self._disposable: set[int] = set()  # requests that make sense on this connection only

    def request(self, method: str, params: dict[str, Any]) -> Reply[Any]:
        reply: Reply[Any] = Reply(self.waiter, method, wire.encode_params(params))
        if self.name and method in NUMBERED:
            if "seq" in params:
                raise Invalid("A named client numbers its own writes. Leave out `seq`.")
            self._assign_seq(reply)
        elif method == "presence":
            reply.settle = partial(self._remember_presence, params.get("doc", ""))
        self._enqueue(reply, self.unsent)
        return reply

    def watch(self, watch: Watch) -> Reply[Watch]:
        params = watch.request()
        reply: Reply[Watch] = self.request("watch", params)
        reply.settle = partial(self._watch_started, watch, params.get("since"))
        reply.unwrap = lambda _: watch
        return reply

    def unwatch(self, watch: Watch) -> None:
        watch.closed = True
        if watch in self._watches:
            self._watches.remove(watch)
        if self._watches_by_id.pop(watch.id, None):
            self._housekeep("unwatch", wire.encode_params({"watch": watch.id}), self.unsent)

    def connected(self) -> None:
        self._reader = wire.LineReader()
        params = {"offsets": self.offsets} | ({"client": self.name} if self.name else {})
        self._housekeep("hello", wire.encode_params(params), self._greeting).settle = self._welcome

    def has_output(self) -> bool:
        return bool(self.unsent if self.greeted else self._greeting)

    def take_output(self) -> bytes:
        queue = self.unsent if self.greeted else self._greeting
        lines = []
        for number in queue:
            if reply := self.unanswered.get(number):
                reply.sent = True
                lines.append(wire.encode_request(number, reply.method, reply.params, reply.seq))
        queue.clear()
        return b"".join(lines)

    def receive(self, data: bytes) -> None:
        for message in self._reader.feed(data):
            if message.method is None:
                self._answered(message)
            elif message.method == "changed":
                change = _decode_change(message.params)
                if watch := self._watches_by_id.get(change.watch):
                    watch.changed(change)
            elif message.method == "presence":
                presence = _decode_presence(message.params)
                if watch := self._watches_by_id.get(presence.watch):
                    watch.saw(presence)

    def disconnected(self) -> None:
        self.greeted = False
        self._greeting.clear()
        self._watches_by_id.clear()
        for watch in self._watches:
            watch.interrupted()
        for number in self._disposable:
            self.unanswered.pop(number, None)
        self._disposable.clear()
        for number, reply in list(self.unanswered.items()):
            if reply.sent and reply.seq is None and reply.method not in REPEATABLE:
                self._finish(self.unanswered.pop(number), _in_doubt(reply))
        self.unsent = list(self.unanswered)

    def give_up(self, error: DaemonUnreachable) -> None:
        """Fail every unanswered request. Watches go on waiting for a daemon."""
        abandoned, self.unanswered, self.unsent = self.unanswered, {}, []
        self._next_seq = None
        for reply in abandoned.values():
            in_doubt = reply.sent and reply.method not in REPEATABLE
            self._finish(reply, _in_doubt(reply) if in_doubt else error)

    def end_watches(self, error: CrdtdError | None) -> None:
        for watch in self._watches:
            watch.closed, watch.error = True, error
        self._watches.clear()

    def _enqueue(self, reply: Reply[Any], queue: list[int]) -> int:
        number = next(self._numbers)
        self.unanswered[number] = reply
        queue.append(number)
        return number

    def _housekeep(self, method: str, params: bytes, queue: list[int]) -> Reply[Any]:
        reply: Reply[Any] = Reply(self.waiter, method, params)
        self._disposable.add(self._enqueue(reply, queue))
        return reply

    def _assign_seq(self, reply: Reply[Any]) -> None:
        if self._next_seq is not None:
            reply.seq = self._next_seq
            self._next_seq += 1

    def _answered(self, message: wire.Message) -> None:
        number = message.id or self._oldest_sent()
        reply = self.unanswered.pop(number, None)
        if reply is None:
            return
        self._disposable.discard(number)
        reply.raw = message.result
        self._finish(reply, message.error.exception() if message.error else None)
        if reply.seq is not None:
            if reply.error:
                self._drop_writes_after(reply)
            else:
                self._applied_seq = reply.seq

    def _oldest_sent(self) -> int:
        """An answer without an id is about a line that the daemon could not read: the next due."""
        due = (n for n, r in self.unanswered.items() if r.sent and r.method not in OVERTAKEN)
        return next(due, 0)

    def _finish(self, reply: Reply[Any], error: CrdtdError | None) -> None:
        reply.done, reply.error = True, error
        if reply.settle:
            reply.settle(reply)
        if reply.on_done:
            self.callbacks.append(partial(reply.on_done, reply))

    def _drop_writes_after(self, refused: Reply[Any]) -> None:
        """A refused write leaves a gap in the numbers, so the daemon refuses those behind it."""
        self._next_seq = self._applied_seq + 1
        error = Dropped(
            f"This write was dropped because an earlier one was refused: {refused.error}"
        )
        for number, reply in list(self.unanswered.items()):
            if reply.seq is not None:
                self._finish(self.unanswered.pop(number), error)

    def _welcome(self, hello: Reply[Any]) -> None:
        self.refusal = hello.error or _check_protocol(hello.raw["protocol"])
        if self.refusal:
            return
        self.greeted = True
        self.device = hello.raw["device"]
        if self.name:
            self._resume_numbering(hello.raw["seq"])
        waiting, self.unsent = self.unsent, []
        for watch in self._watches:
            self._reopen(watch)
        for params in self._presence.values():
            self._housekeep("presence", params, self.unsent)
        self.unsent += waiting
        self.unanswered = {n: self.unanswered[n] for n in self.unsent if n in self.unanswered}

    def _resume_numbering(self, applied: int) -> None:
        self._applied_seq = applied
        writes = [reply for reply in self.unanswered.values() if reply.method in NUMBERED]
        for reply in writes:
            reply.repeated = reply.sent and (reply.seq or 0) <= applied
        # Writes that never left take fresh numbers: a stale one could pass for a repeat.
        if not any(reply.sent for reply in writes):
            self._next_seq = applied + 1
            for reply in writes:
                self._assign_seq(reply)

    def _remember_presence(self, doc: str, reply: Reply[Any]) -> None:
        if not reply.error:
            self._presence[doc] = reply.params

    def _watch_started(self, watch: Watch, since: str | None, reply: Reply[Any]) -> None:
        if not reply.error:
            self._watches.append(watch)
            self._register(watch, since, reply.raw)

    def _reopen(self, watch: Watch) -> None:
        params = watch.request()
        reply = self._housekeep("watch", wire.encode_params(params), self.unsent)
        reply.settle = partial(self._watch_reopened, watch, params.get("since"))

    def _watch_reopened(self, watch: Watch, since: str | None, reply: Reply[Any]) -> None:
        if not reply.error:
            self._register(watch, since, reply.raw)
        elif not isinstance(reply.error, DaemonUnreachable):
            watch.error = reply.error
            self.unwatch(watch)

    def _register(self, watch: Watch, since: str | None, result: dict[str, Any]) -> None:
        watch.opened(result, since)
        self._watches_by_id[watch.id] = watch
        if watch.closed:
            self.unwatch(watch)


def _check_protocol(protocol: int) -> CrdtdError | None:
    if protocol <= wire.PROTOCOL:
        return None
    return DaemonUnreachable(
        f"The daemon speaks protocol {protocol} and this client {wire.PROTOCOL}. "
        "Upgrade the crdtd package that this program uses."
    )


def _in_doubt(reply: Reply[Any]) -> ConnectionLost:
    return ConnectionLost(
        f"The daemon went away before it answered `{reply.method}`, which may or may not have "
        "taken effect. Look at the result before you repeat it."
    )
