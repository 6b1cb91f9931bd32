"""A connection between two members: numbered channels, and a check that it is still alive."""

import random
from collections import deque
from collections.abc import Callable
from typing import Protocol

import trio

from crdtd.net import frames
from crdtd.net.messages import MemberMessage, Message, Ping, Pong
from crdtd.net.wire import Wire
from crdtd.outlet import Outlet
from crdtd.trust.encoding import decode, encode

_KEEP_ALIVE_SECONDS = (25.0, 35.0)
# Silence is counted in ticks, so that a stall of our own is not blamed on the peer.
_TICK_SECONDS = 0.75
_TICKS_UNTIL_DOUBT = 4
_TICKS_UNTIL_DEAD = 40
_SLICE_BYTES = 512 << 10
_MAX_QUEUED_CONTROL = 10_000


class Channel(Protocol):
    async def receive(self, messages: list[bytes]) -> None: ...
    def outgoing(self) -> list[bytes]: ...
    def probe(self) -> None: ...


class Link:
    """Whoever gets data or a ping says something back within a tick, even while still busy with it.

    So silence after we sent means trouble, also where TCP sees none (a frozen peer, a stuck proxy).
    `on_doubt` is then called, and the owner may dial a replacement while this link waits on.
    """

    def __init__(
        self, wire: Wire, on_control: Callable[[Message], None], on_doubt: Callable[[], None]
    ) -> None:
        self.wire = wire
        self.pongs = 0
        self._on_control = on_control
        self._on_doubt = on_doubt
        self._outlet = Outlet(wire.socket, self._produce)
        self._channels: dict[int, tuple[Channel, int]] = {}  # by our number; with theirs
        self._ready: deque[int] = deque()
        self._control: list[bytes] = []
        self._unsealed = memoryview(b"")
        self._active = trio.Event()
        self._awaiting_answer = self._owes_answer = self._digesting = False
        self._silent_ticks = 0
        self._scope = trio.CancelScope()

    @property
    def doubted(self) -> bool:
        return self._silent_ticks >= _TICKS_UNTIL_DOUBT

    def open(self, ours: int, theirs: int, channel: Channel) -> None:
        """Frames bear the receiver's number for the channel. Nothing is sent until a flush."""
        self._channels[ours] = (channel, theirs)
        self._ready.append(ours)

    def shut(self, ours: int) -> None:
        del self._channels[ours]

    def queue(self, message: Message) -> None:
        self._control.append(encode(message))
        if len(self._control) > _MAX_QUEUED_CONTROL:
            self.close()  # it keeps asking and never reads

    def flush(self) -> None:
        if not self._scope.cancel_called:
            self._outlet.flush()

    def flush_channel(self, ours: int) -> None:
        if ours not in self._ready:
            self._ready.append(ours)
        self.flush()

    def ping(self) -> None:
        self.queue(Ping())
        self.flush()
        self._awaiting_answer = True
        self._active.set()

    def close(self) -> None:
        self._scope.cancel()

    async def run(self) -> None:
        """Return once closed; raise a group holding whatever broke the link."""
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._outlet.run)
                nursery.start_soon(self._watch)
                await self._read()

    def _produce(self) -> bytes:
        if not self._unsealed:
            if not (parts := self._next_frames()):
                return b""
            self._unsealed = memoryview(b"".join(parts))
        plain = self._unsealed[:_SLICE_BYTES]
        self._unsealed = self._unsealed[_SLICE_BYTES:] or memoryview(b"")  # frees a large batch
        self._owes_answer = False
        return self.wire.seal(plain)

    def _next_frames(self) -> list[bytes]:
        """Control messages, then one batch from the channel whose turn it is."""
        parts = []
        if self._control:
            parts, self._control = frames.pack(frames.CONTROL, self._control), []
        while self._ready:
            ours = self._ready.popleft()
            if (opened := self._channels.get(ours)) and (messages := opened[0].outgoing()):
                self._ready.append(ours)
                self._awaiting_answer = True
                self._active.set()
                return parts + frames.pack(opened[1], messages)
        return parts

    def _frame_limit(self, channel: int) -> int:
        is_data = channel != frames.CONTROL and self._channels
        return frames.CHANNEL_LIMIT if is_data else frames.CONTROL_LIMIT

    async def _read(self) -> None:
        while True:
            while taken := self.wire.frames.take(self._frame_limit):
                number, payloads = taken
                if number == frames.CONTROL:
                    self._handle_control(decode(payloads[0], MemberMessage))
                    await trio.lowlevel.checkpoint()
                elif opened := self._channels.get(number):  # else it was shut a moment ago
                    self._owes_answer = self._digesting = True
                    self._active.set()
                    await opened[0].receive(payloads)
                    self._digesting = False
            if self.wire.frames.is_midway:
                self._owes_answer = True
                self._active.set()
            await self.wire.read()
            self._awaiting_answer, self._silent_ticks = False, 0

    def _handle_control(self, message: Message) -> None:
        if isinstance(message, Ping):
            self._pong()
        elif isinstance(message, Pong):
            self.pongs += 1
        else:
            self._on_control(message)

    def _pong(self) -> None:
        if not self._control:
            self.queue(Pong())
        self.flush()

    async def _watch(self) -> None:
        while True:
            with trio.move_on_at(trio.current_time() + random.uniform(*_KEEP_ALIVE_SECONDS)):
                while True:
                    await self._active.wait()
                    await trio.sleep(_TICK_SECONDS)
                    self._tick()
            for channel, _ in list(self._channels.values()):
                channel.probe()
            if not self._awaiting_answer:
                self.ping()

    def _tick(self) -> None:
        if self._owes_answer or self._digesting:
            self._pong()
        if self._digesting:
            return  # we are not reading, so their silence means nothing
        if not self._awaiting_answer:
            self._active = trio.Event()
            return
        self._silent_ticks += 1
        if self._silent_ticks == _TICKS_UNTIL_DOUBT:
            self._on_doubt()
        elif self._silent_ticks >= _TICKS_UNTIL_DEAD:
            raise TimeoutError("it stopped answering")
