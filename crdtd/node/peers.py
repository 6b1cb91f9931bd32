"""The live sessions, and which to keep when one device has several."""

import logging
from collections import defaultdict
from collections.abc import Iterator

import trio

from crdtd.net.messages import Cloned
from crdtd.net.wire import Traffic
from crdtd.node.session import Session

log = logging.getLogger(__name__)

_SIMULTANEOUS_SECONDS = 2.0
_TWIN_CHECK_SECONDS = 0.3
_MAX_SESSIONS_PER_DEVICE = 8


class Peers:
    def __init__(self) -> None:
        self.traffic: defaultdict[str, Traffic] = defaultdict(Traffic)
        self._sessions: dict[str, list[Session]] = {}

    def __iter__(self) -> Iterator[Session]:
        return iter([session for sessions in self._sessions.values() for session in sessions])

    def sessions(self, device: str) -> list[Session]:
        return self._sessions.get(device, [])

    def sharing(self, device: str) -> list[Session]:
        """The sessions with this device that carry a space, newest first."""
        return [session for session in reversed(self.sessions(device)) if session.channels]

    def reached(self, device: str) -> bool:
        return any(not session.link.doubted for session in self.sessions(device))

    def add(self, new: Session, us: str, nursery: trio.Nursery) -> bool:
        """Return whether to keep the new session. Both ends come to the same answer."""
        for old in list(self.sessions(new.device)):
            if old.hello.run != new.hello.run:
                nursery.start_soon(self._tell_twins_from_restart, old, new)
            elif _crossed(old, new) and old.wire.dialled == (us < new.device):
                return False
            else:
                self._replace(old)
        if len(self.sessions(new.device)) >= _MAX_SESSIONS_PER_DEVICE:
            self._replace(self.sessions(new.device)[0])
        self._sessions.setdefault(new.device, []).append(new)
        total, so_far = self.traffic[new.device], new.wire.traffic
        total.sent += so_far.sent
        total.received += so_far.received
        new.wire.traffic = total
        return True

    def remove(self, session: Session) -> None:
        remaining = [other for other in self.sessions(session.device) if other is not session]
        self._sessions[session.device] = remaining
        if len(remaining) == 1:
            _mark_twin(remaining[0], False)

    def _replace(self, old: Session) -> None:
        old.close()
        self.remove(old)

    async def _tell_twins_from_restart(self, *pair: Session) -> None:
        """After a restart only one of the two answers. If both do, two machines have one key."""
        pair[0].link.ping()
        await trio.sleep(_TWIN_CHECK_SECONDS)
        before = [session.link.pongs for session in pair]
        for session in pair:
            session.link.ping()
        while all(session in self.sessions(session.device) for session in pair):
            if all(s.link.pongs > pongs for s, pongs in zip(pair, before, strict=True)):
                for session in pair:
                    _mark_twin(session, True)
                return
            if pair[0].link.doubted:
                self._replace(pair[0])
            await trio.sleep(_TWIN_CHECK_SECONDS)


def _crossed(old: Session, new: Session) -> bool:
    """Whether both ends dialled at once. A later call means that the caller lost the old link."""
    at_once = abs(new.started - old.started) < _SIMULTANEOUS_SECONDS
    return at_once and old.wire.dialled != new.wire.dialled


def _mark_twin(session: Session, present: bool) -> None:
    if session.has_twin != present:
        if present:
            log.error("Two machines are using the key of device %s.", session.device)
        session.has_twin = present
        session.link.queue(Cloned(present))
        session.link.flush()
