"""A peer that holds a real daemon's key and roster, and sends whatever a test tells it to."""

import json
import socket
import ssl
from contextlib import suppress

import msgspec

from crdtd.net import frames, messages, tls
from crdtd.sync import messages as sync
from crdtd.trust.encoding import decode, encode
from crdtd.trust.entries import Entry
from crdtd.trust.identity import Identity
from crdtd.trust.roster import Roster

ANSWERS = (
    messages.MemberMessage | messages.Hello | messages.Refuse | messages.Share | messages.Chains
)


def roster_of(daemon, alias="personal"):
    saved = json.loads((daemon.home / "spaces.json").read_text())["spaces"]
    (entries,) = [space["roster"] for space in saved if space["alias"] == alias]
    return Roster.load(msgspec.convert(entries, list[Entry]))


def identity_of(daemon):
    return Identity.from_pem((daemon.home / "identity.pem").read_bytes())


class Rogue:
    def __init__(self, target, posing_as=None, source="127.0.0.1"):
        context = tls.client_context(posing_as and posing_as.home / "identity.pem")
        plain = socket.create_connection(("127.0.0.1", target.port), 60, (source, 0))
        self.socket = context.wrap_socket(plain)
        self.heard = []  # control messages
        self.data = []
        self._frames = frames.FrameReader()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def hello(self, **fields):
        defaults = {"protocol": 1, "name": "rogue", "port": 1, "clock": 0, "run": b"rogue"}
        self.send(messages.Hello(**defaults | fields))

    def join(self, roster):
        """Open the space as a device that holds nothing. The daemon's first channel is 1."""
        self.hello()
        self.send(messages.Offer(roster.space, roster.hash, 1))
        self.send_frames(1, [sync.encode(sync.Progress([]))])

    def send(self, *sent):
        self.send_frames(frames.CONTROL, map(encode, sent))

    def send_frames(self, channel, payloads):
        with suppress(ConnectionError, ssl.SSLError):  # it may have hung up on us already
            self.socket.sendall(b"".join(frames.pack(channel, payloads)))

    def until(self, kind):
        """Return the next message of that kind, or None if the daemon hangs up first."""
        while taken := self._next():
            channel, payloads = taken
            if channel != frames.CONTROL:
                self.data += payloads
                continue
            self.heard.append(decode(payloads[0], ANSWERS))
            if isinstance(self.heard[-1], kind):
                return self.heard[-1]
        return None

    def until_data(self, kind):
        while True:
            channel, payloads = self._next()
            for message in map(sync.decode, payloads if channel != frames.CONTROL else []):
                if isinstance(message, kind):
                    return message

    def until_cut_off(self):
        self.until(())

    def _next(self):
        while not (taken := self._frames.take(lambda _: frames.CHANNEL_LIMIT)):
            try:
                data = self.socket.recv(65536)
            except (ConnectionError, ssl.SSLError):
                return None
            if not data:
                return None
            self._frames.feed(data)
        return taken
