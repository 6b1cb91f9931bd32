"""Which addresses are worth dialling now, and what happened the last time."""

import math
from typing import TypeVar

import trio

from crdtd.net.addresses import Address
from crdtd.net.neighbours import neighbours
from crdtd.node.contacts import Contacts
from crdtd.node.memberships import Memberships
from crdtd.node.peers import Peers
from crdtd.node.problems import Problem

K = TypeVar("K")
V = TypeVar("V")

_MAX_STRANGERS = 512
_MAX_NOTES = 4096
_MAX_TRIES = 48  # well below what the dialler runs at once, so members never wait for strangers
_KNOCK_AGAIN_SECONDS = 20.0
_LATELY_SECONDS = 10.0
# An answer from crdtd itself says more than silence at some other address.
_TELLING = ("protocol", "misbehaved", "not_paired", "refused", "no_answer")


class Routes:
    def __init__(self, memberships: Memberships, contacts: Contacts, peers: Peers) -> None:
        self.configured = [Address.parse(text) for text in memberships.config.peers]
        self.sightings: dict[str, list[Address]] = {}  # from mDNS: anyone can claim anything
        self.own: set[Address] = set()  # these lead back to this daemon
        self.twins: set[Address] = set()  # these lead to another machine with our key
        self.problems: dict[Address | str, Problem] = {}  # by address dialled, or by device
        self._memberships = memberships
        self._contacts = contacts
        self._peers = peers
        self._answered: dict[Address, str] = {}
        self._try_once: set[Address] = set()
        self._knocked: dict[str, float] = {}
        self._last_sighting = -math.inf

    def fellows(self) -> set[str]:
        memberships = self._memberships
        return {device for one in memberships.all.values() for device in memberships.fellows(one)}

    def neighbours(self) -> set[str]:
        memberships = self._memberships
        unreachable = {
            device
            for device in self.fellows()
            if not self._peers.reached(device)
            and all(address in self.problems for address in self.addresses(device))
        }
        return {
            device
            for membership in memberships.all.values()
            if memberships.fellows(membership)
            for device in neighbours(memberships.device, membership.roster.roles(), unreachable)
        }

    def missing(self) -> list[str]:
        return [device for device in self.neighbours() if not self._peers.reached(device)]

    def addresses(self, device: str) -> list[Address]:
        known = [*self._contacts[device].addresses, *self.sightings.get(device, [])]
        return [address for address in dict.fromkeys(known) if address not in self.own]

    def wanted(self) -> list[list[Address]]:
        singles = [*self.unmatched(), *self.twins, *self._try_once]
        return [[address] for address in singles] + list(map(self.addresses, self.missing()))

    def unmatched(self) -> list[Address]:
        """The configured addresses that are not known to belong to a connected device."""
        return [
            address
            for address in self.configured
            if address not in self.own and not self._peers.reached(self.owner(address) or "")
        ]

    def owner(self, address: Address) -> str | None:
        return self._answered.get(address) or self._contacts.owner(address)

    def candidates(self) -> set[Address]:
        """Everywhere that an inviter might be."""
        devices = self.fellows() | self.sightings.keys()
        return {*self.configured, *(one for device in devices for one in self.addresses(device))}

    def problem(self, device: str) -> Problem | None:
        places = [*self.addresses(device), *(a for a in self.configured if self.owner(a) == device)]
        found = [self.problems[key] for key in [*places, device] if key in self.problems]
        ranks = {kind: rank for rank, kind in enumerate(_TELLING)}
        return min(found, key=lambda problem: ranks.get(problem.kind, len(ranks)), default=None)

    def sighted(self, device: str, addresses: list[Address]) -> None:
        fellows = self.fellows()
        self._last_sighting = trio.current_time()
        self.sightings.pop(device, None)
        self.sightings[device] = addresses
        if len(self.sightings) > _MAX_STRANGERS + len(fellows):
            del self.sightings[next(one for one in self.sightings if one not in fellows)]
        # While every member is connected, they would have told us of any new one.
        may_be_new = device not in fellows and self.may_knock(device) and self.missing()
        if (may_be_new or device == self._memberships.device) and len(self._try_once) < _MAX_TRIES:
            self._try_once.update(set(addresses) - self.own)

    def sighted_lately(self) -> bool:
        return trio.current_time() - self._last_sighting < _LATELY_SECONDS

    def dialled(self, address: Address) -> None:
        self._try_once.discard(address)

    def answered(self, address: Address, device: str) -> None:
        if address in self.configured:
            self._answered[address] = device
        if device != self._memberships.device:
            self.twins.discard(address)

    def failed(self, where: Address | str, problem: Problem) -> None:
        _note(self.problems, where, problem)
        if isinstance(where, Address):
            self.twins.discard(where)

    def connected(self, device: str) -> None:
        self.problems.pop(device, None)
        for address in self.addresses(device):
            self.problems.pop(address, None)

    def may_knock(self, device: str) -> bool:
        return trio.current_time() >= self._knocked.get(device, -math.inf)

    def knocking(self, device: str) -> None:
        _note(self._knocked, device, trio.current_time() + _KNOCK_AGAIN_SECONDS)

    def forget_knocks(self) -> None:
        self._knocked.clear()


def _note(notes: dict[K, V], key: K, value: V) -> None:
    """Strangers choose the keys, so the oldest note makes room."""
    notes.pop(key, None)
    notes[key] = value
    if len(notes) > _MAX_NOTES:
        del notes[next(iter(notes))]
