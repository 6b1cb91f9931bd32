"""The joiner's side of pairing: finding the inviter, proving the code, and taking the space."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import trio

from crdtd.errors import CrdtdError, Invalid, ReadOnly, Timeout
from crdtd.net import frames
from crdtd.net.addresses import Address
from crdtd.net.dialer import connect
from crdtd.net.listener import PAIRING_SECONDS
from crdtd.net.messages import (
    PROTOCOL,
    Accept,
    Entries,
    Pair,
    Proof,
    Reason,
    Refuse,
    Share,
    Terms,
    Welcome,
)
from crdtd.net.wire import Wire
from crdtd.node import spaces
from crdtd.node.memberships import Membership
from crdtd.node.network import Network
from crdtd.node.problems import diagnose
from crdtd.trust.codes import Code
from crdtd.trust.encoding import Rejected
from crdtd.trust.entries import Entry
from crdtd.trust.pairing import Pairing
from crdtd.trust.roster import Roster

_SEARCH_ROUNDS = 10
_ROUND_SECONDS = 1.0

_NEW_CODE = "Get a new one with `crdtd invite` on the other device."
_REFUSALS: dict[Reason, str] = {
    "unknown": f"That code is mistyped, used up or expired. {_NEW_CODE}",
    "wrong_code": f"The code is wrong, and a short code allows only one try. {_NEW_CODE}",
    "busy": "The inviter has had too many failed attempts from this machine. Wait a minute.",
    "revoked": "This device's key was revoked from that space. Run `crdtd identity reset` first.",
    "storage": "The inviter cannot write to its disk. Free some space there, and try again.",
    "protocol": "The inviter speaks another protocol version. Upgrade the older crdtd.",
}


@dataclass(frozen=True)
class Outcome:
    membership: Membership
    already: bool = False  # this device was a member before
    displaced: str | None = None  # the new name of the space that had the alias


class Joiner:
    """One call of `join`."""

    def __init__(self, network: Network, code: Code, alias: str | None, merge: bool) -> None:
        self._network = network
        self._memberships = network.memberships
        self._code = code
        self._code_hash = hashlib.sha256(code.text.encode()).digest()
        self._alias = alias if alias is None else spaces.check_alias(alias)
        self._merge = merge
        self._found: tuple[Wire, Share] | None = None

    async def join(self, via: Address | None) -> Outcome:
        async with self._memberships.lock:
            for membership in self._memberships.held():
                is_member = membership.roster.role(self._memberships.device)
                if is_member and self._code_hash in membership.joined_with:
                    return Outcome(membership, already=True)
            spaces.check_room(self._memberships)
            wire, share = await (self._reach(via) if via else self._search())
            with wire:
                alias, roster = await self._pair(wire, share)
            return await self._settle(alias, roster)

    async def _reach(self, address: Address) -> tuple[Wire, Share]:
        try:
            await self._ask(address)
        except (OSError, Rejected) as error:
            raise Invalid(diagnose(error, address).message) from error
        assert self._found
        return self._found

    async def _search(self) -> tuple[Wire, Share]:
        """Ask every device in sight whether the invitation's number is its own."""
        busy: set[Address] = set()

        async def try_address(address: Address) -> None:
            try:
                await self._ask(address)
            except (OSError, Rejected):
                await trio.sleep(_ROUND_SECONDS)
                busy.remove(address)
            except CrdtdError:
                return
            else:
                nursery.cancel_scope.cancel()

        if self._network.discovery or self._network.routes.candidates():
            async with trio.open_nursery() as nursery:
                for step in range(_SEARCH_ROUNDS * 10):
                    if step % 10 == 0 and self._network.discovery:
                        self._network.discovery.browse()
                    for address in self._network.routes.candidates() - busy:
                        busy.add(address)
                        nursery.start_soon(try_address, address)
                    await trio.sleep(_ROUND_SECONDS / 10)
                nursery.cancel_scope.cancel()
        if self._found:
            return self._found
        raise Timeout(
            "No device in reach has that invitation. The code may be mistyped, used up or "
            "expired. If the inviter is on another network or mDNS is off, add --via HOST:PORT."
        )

    async def _ask(self, address: Address) -> None:
        """Set `_found`, or raise. Asking reveals only the public number, and spends no guess."""
        wire = await connect(address, self._network.guest_context)
        try:
            if wire.device == self._memberships.device:
                raise Invalid(
                    f"{address} has this device's own key. Run `crdtd join` on the other machine; "
                    "if this is a copy of its disk, run `crdtd identity reset` first."
                )
            certificate = self._memberships.identity.certificate
            await wire.send(Pair(PROTOCOL, self._code.number, certificate))
            with trio.move_on_after(PAIRING_SECONDS):
                share = _unless_refused(await wire.receive(Share | Refuse))
                self._found = self._found or (wire, share)
                return
            raise TimeoutError
        finally:
            if not self._found or self._found[0] is not wire:
                wire.socket.close()

    async def _pair(self, wire: Wire, share: Share) -> tuple[str, Roster]:
        try:
            with trio.move_on_after(PAIRING_SECONDS):
                terms = await self._prove(wire, share)
                alias = await self._weigh(terms)
                await wire.send(Accept(self._memberships.config.name, self._network.address.port))
                return alias, await self._receive_roster(wire, terms)
            raise TimeoutError
        except (OSError, Rejected) as error:
            problem = diagnose(error, wire.address).message
            raise Invalid(f"Pairing failed. {problem} It is safe to try again.") from error

    async def _prove(self, wire: Wire, share: Share) -> Terms:
        ours = self._memberships.identity.certificate
        pairing = await trio.to_thread.run_sync(
            lambda: Pairing("joiner", self._code, joiner=ours, inviter=wire.certificate)
        )
        key = await trio.to_thread.run_sync(pairing.finish, share.share)
        await wire.send(Proof(pairing.share, key.proof("joiner")))
        terms: Terms = _unless_refused(await wire.receive(Terms | Refuse))
        if not key.confirms("inviter", terms.proof):
            raise Invalid(f"The device at {wire.address} does not know the code. {_NEW_CODE}")
        return terms

    async def _weigh(self, terms: Terms) -> str:
        """Return the alias to use. Backing out here leaves the invitation unused."""
        if (held := self._memberships.all.get(terms.space)) and held.alias:
            return held.alias
        alias = self._alias or spaces.check_alias(terms.alias)
        old = self._memberships.find(alias)
        docs = (await self._memberships.store(old).summary()).docs if old else 0
        if docs and not self._merge:
            raise Invalid(
                f"The space {alias!r} here already holds {docs:,} document{'s' * (docs != 1)}. "
                "Add --merge to share them with the new members, or --as NAME to keep them apart.",
                space=alias,
                unshared_docs=docs,
            )
        if docs and terms.role == "reader":
            raise ReadOnly(
                "A reader cannot add documents to a space. Join with --as NAME in place of --merge."
            )
        self._merge = self._merge and terms.role != "reader"
        return alias

    async def _receive_roster(self, wire: Wire, terms: Terms) -> Roster:
        entries: list[Entry] = []
        shape = Entries | Welcome | Refuse
        while True:
            message = _unless_refused(await wire.receive(shape, frames.CONTROL_LIMIT))
            if isinstance(message, Welcome):
                break
            entries += message.entries
        roster = Roster.load(entries)
        if roster.space != terms.space or roster.role(wire.device) != "admin":
            raise Rejected("a roster that does not match the invitation")
        held = self._memberships.all.get(roster.space)
        if held and not held.roster.admitting(wire.device, entries).role(wire.device):
            raise Invalid("The inviter is no longer a member of that space. Ask another admin.")
        contacts = self._network.contacts
        for device, address in message.addresses.items():
            if device in roster.members and not contacts[device].addresses:
                contacts.remember(device, Address(*address))
        contacts.remember(wire.device, wire.address)
        contacts.save()
        return roster

    async def _settle(self, alias: str, roster: Roster) -> Outcome:
        memberships = self._memberships
        if held := memberships.all.get(roster.space):
            roster = held.roster.merged(roster.entries.values())
        if memberships.device not in roster.members:
            raise Invalid(_REFUSALS["unknown"])
        if held and held.alias:
            codes = (*held.joined_with, self._code_hash)
            memberships.commit(joined := replace(held.with_roster(roster), joined_with=codes))
            return Outcome(joined, already=memberships.device in held.roster.members)
        joined = Membership(alias, roster, joined_with=(self._code_hash,))
        return Outcome(
            joined, displaced=await spaces.install(memberships, joined, merge=self._merge)
        )


def _unless_refused(message: Any) -> Any:
    if isinstance(message, Refuse):
        raise Invalid(_REFUSALS[message.reason])
    return message
