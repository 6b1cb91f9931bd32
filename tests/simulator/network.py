"""Connections: ordered bytes that arrive late, in pieces, in one direction only, or never."""

import math
from zlib import crc32

import trio

from crdtd.errors import StorageError
from crdtd.net import frames
from crdtd.space.signal import Signal
from crdtd.sync import PeerError

_SPACE_CHANNEL = 1


def connect(first, second):
    ends = End(first), End(second)
    for end, other in (ends, ends[::-1]):
        end.other = other
        end.channel = end.process.space().attach(other.process.device_id, end.flush)
    for end in ends:
        end.process.ends.append(end)
        end.process.spawn(end.read)


class End:
    def __init__(self, process):
        self.process = process
        self.world = process.world
        self.open = True
        self.stalled_until = 0.0
        self.cut_after = math.inf
        """How many more bytes arrive here."""
        self._in_flight = bytearray()
        self._arrival = Signal()
        self._frames = frames.FrameReader()

    def flush(self):
        """Pull from the space for as long as the window has room, as a socket's outlet does."""
        other = self.other
        while self.open and len(other._in_flight) < self.world.window:
            try:
                messages = self.channel.outgoing()
            except StorageError:
                return self.close()
            if not messages or not self.open:
                return None
            data = b"".join(frames.pack(_SPACE_CHANNEL, messages))
            self.world.count_traffic(len(data), crc32(data))
            other._in_flight += data
            other._arrival.fire()
        return None

    async def read(self):
        self.flush()
        while self.open and self.cut_after and (self._in_flight or self.other.open):
            if not self._in_flight:
                await self._arrival.wait()
                continue
            await trio.sleep(self.world.latency())
            await trio.sleep_until(self.stalled_until)
            await self._receive_some()
            if self.other.open:
                self.other.flush()
        self.close()

    async def _receive_some(self):
        rng, size = self.world.rng, len(self._in_flight)
        size = min(rng.randint(1, size) if rng.random() < 0.15 else size, self.cut_after)
        self.cut_after -= size
        self._frames.feed(self._in_flight[:size])
        del self._in_flight[:size]
        if self.open and (taken := self._frames.take(lambda _: frames.CHANNEL_LIMIT)):
            try:
                await self.channel.receive(taken[1])
            except PeerError as error:
                if not isinstance(error.__cause__, StorageError):
                    raise  # between honest devices, it is a bug
                await trio.sleep(self.world.latency())
                self.close()

    def close(self):
        """The other end notices once it has read what was sent before."""
        if self.open:
            self.open = False
            self.process.ends.remove(self)
            if self.process.alive:
                self.channel.close()
            self._arrival.fire()
            self.other._arrival.fire()
