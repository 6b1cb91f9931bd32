"""One connection to a known device: which spaces the two share, and keeping their rosters equal.

A space is mentioned only to a device that its roster lists, so a peer learns nothing of the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import trio

from crdtd.net import frames
from crdtd.net.link import Link
from crdtd.net.messages import (
    MAX_SPACES,
    Cloned,
    Decline,
    Entries,
    Hello,
    Message,
    Offer,
    check_protocol,
    in_batches,
)
from crdtd.net.wire import Wire
from crdtd.node.memberships import Membership, Memberships
from crdtd.space import Channel, Space
from crdtd.trust.encoding import Rejected, decode
from crdtd.trust.entries import Entry
from crdtd.trust.roster import Roster

_GREETING_SECONDS = 10.0
_LINGER_SECONDS = 3.0  # with nothing shared: time for rosters and farewells to cross


@dataclass
class _Share:
    """Our side of a space that we offered."""

    store: Space
    number: int
    offered: Roster | None = None
    known: set[bytes] | None = None  # the entries that the peer has, once we know
    channel: Channel | None = None
    introduced: bool = False


class Session:
    def __init__(self, wire: Wire, memberships: Memberships, on_change: Callable[[], None]) -> None:
        self.wire = wire
        self.device = wire.device
        self.link = Link(wire, self._handle, on_doubt=on_change)
        self.started = trio.current_time()
        self.says_we_are_cloned = False
        self.has_twin = False
        self.ever_shared = False
        self._memberships = memberships
        self._on_change = on_change
        self._shares: dict[str, _Share] = {}
        self._offers: dict[str, Offer] = {}  # theirs
        self._farewells: set[str] = set()
        self._last_number = 0
        self._linger = trio.CancelScope(relative_deadline=_LINGER_SECONDS)

    @property
    def channels(self) -> dict[str, Channel]:
        return {space: share.channel for space, share in self._shares.items() if share.channel}

    def holds(self, roster: Roster) -> bool:
        """Whether the peer has said that its roster is this one."""
        return roster.space in self._offers and self._offers[roster.space].roster == roster.hash

    async def greet(self, hello: Hello) -> None:
        """Offers travel with the hello, so sync begins one round trip after the handshake."""
        self.link.queue(hello)
        self.refresh()
        with trio.move_on_after(_GREETING_SECONDS):
            payload = await self.wire.receive_payload()
            check_protocol(payload)
            self.hello: Hello = decode(payload, Hello)
            wire = self.wire
            self.address = (
                wire.address if wire.dialled else wire.address._replace(port=self.hello.port)
            )
            self.clock_skew = self.hello.clock - hello.clock
            return
        raise TimeoutError("no hello")

    async def run(self) -> None:
        """Return when closed, or when the two turn out to share nothing."""
        try:
            with self._linger:
                self.refresh()
                await self.link.run()
        finally:
            self.close()

    def close(self) -> None:
        self.link.close()
        for share in self._shares.values():
            self._detach(share)

    def refresh(self) -> None:
        """Bring what we offer into line with the memberships."""
        memberships = self._memberships
        shared = {
            membership.id: memberships.stores[membership.id]
            for membership in memberships.held()
            if membership.id in memberships.stores and self._shares_with_peer(membership.roster)
        }
        for space in [s for s, share in self._shares.items() if shared.get(s) is not share.store]:
            self._detach(self._shares.pop(space))
            self._decline(space)
        for space, store in shared.items():
            self._offer(memberships.all[space].roster, store)
        for membership in memberships.all.values():
            self._bid_farewell(membership)
        self.link.flush()

    def _shares_with_peer(self, roster: Roster) -> bool:
        us = self._memberships.device
        return self.device != us and us in roster.members and self.device in roster.members

    def _offer(self, roster: Roster, store: Space) -> None:
        if (share := self._shares.get(roster.space)) is None:
            self._last_number += 1  # never reused, so late frames cannot reach a new channel
            if self._last_number > frames.LAST_CHANNEL:
                return self.link.close()
            share = self._shares[roster.space] = _Share(store, self._last_number)
        theirs = self._offers.get(roster.space)
        if theirs and theirs.roster == roster.hash:
            share.known = set(roster.entries)
        elif theirs:
            known = share.known or set()
            self._send_entries(roster, [e for key, e in roster.entries.items() if key not in known])
            share.known = set(roster.entries)
        if share.offered is not roster:
            share.offered = roster
            self.link.queue(Offer(roster.space, roster.hash, share.number))
        if theirs and not share.channel:
            share.channel = store.attach(
                self.device, partial(self.link.flush_channel, share.number)
            )
            self.ever_shared = True
            self.link.open(share.number, theirs.channel, share.channel)
            self._channels_changed()
        return None

    def _detach(self, share: _Share) -> None:
        if channel := share.channel:
            share.channel = share.known = None
            self.link.shut(share.number)
            channel.close()
            self._channels_changed()

    def _channels_changed(self) -> None:
        self._linger.relative_deadline = math.inf if self.channels else _LINGER_SECONDS
        self._on_change()

    def _decline(self, space: str) -> None:
        """The same for a space that we lack as for one that we will not share."""
        membership = self._memberships.all.get(space)
        if membership and self.device in membership.roster.ever_granted:
            roster = membership.roster
            if self.device not in roster.members:
                self._send_entries(roster, roster.verdict(self.device))
            elif self._memberships.device not in roster.members:
                self._send_entries(roster, roster.verdict(self._memberships.device))
        self.link.queue(Decline(space))

    def _bid_farewell(self, membership: Membership) -> None:
        """Tell a member that we left. Its Decline is the receipt."""
        if membership.alias:
            self._farewells.discard(membership.id)
        elif membership.id not in self._farewells and self.device in membership.roster.members:
            self._farewells.add(membership.id)
            self._send_entries(membership.roster, list(membership.roster.entries.values()))

    def _send_entries(self, roster: Roster, entries: list[Entry]) -> None:
        for batch in in_batches(roster.space, entries):
            self.link.queue(batch)

    def _handle(self, message: Message) -> None:
        match message:
            case Offer():
                self._on_offer(message)
            case Decline(space):
                self._on_decline(space)
            case Entries(space, entries):
                self._on_entries(space, entries)
            case Cloned(present):
                self.says_we_are_cloned = present
                self._on_change()
        self.link.flush()

    def _on_offer(self, offer: Offer) -> None:
        previous = self._offers.get(offer.space)
        if not previous and len(self._offers) >= MAX_SPACES:
            raise Rejected("too many offers")
        self._offers[offer.space] = offer
        if share := self._shares.get(offer.space):
            if previous and previous.channel != offer.channel:
                self._detach(share)
            self._offer(self._memberships.all[offer.space].roster, share.store)
        else:
            self._decline(offer.space)

    def _on_decline(self, space: str) -> None:
        self._offers.pop(space, None)
        if share := self._shares.get(space):
            self._detach(share)
            if not share.introduced:  # it may not have heard that we joined
                share.introduced = True
                roster = self._memberships.all[space].roster
                self._send_entries(roster, roster.chain(self._memberships.device))
        elif space in self._farewells and space in self._memberships.all:
            self._memberships.enforce(dropped=[space])

    def _on_entries(self, space: str, entries: list[Entry]) -> None:
        if (membership := self._memberships.all.get(space)) is None:
            return
        roster = membership.roster
        if self.device not in roster.members:
            roster = roster.admitting(self.device, entries)
        if self.device in roster.members:
            roster = roster.merged(entries)
        if (share := self._shares.get(space)) and share.known is not None:
            share.known.update(e.id for e in entries if e.id in roster.entries)
        self._memberships.learn(roster)
        is_former = self.device in roster.ever_granted and self.device not in roster.members
        if is_former and not share and self._memberships.device in roster.members:
            self.link.queue(Decline(space))  # its farewell is no news, but it awaits a receipt
