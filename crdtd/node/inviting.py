"""The admin's side of membership: invitations, answering a joiner, and revocation."""

import logging
import time
from dataclasses import replace

import trio

from crdtd.errors import Invalid, StorageError
from crdtd.net.addresses import Address
from crdtd.net.messages import Accept, Pair, Proof, Reason, Share, Terms, Welcome, in_batches
from crdtd.net.wire import Wire
from crdtd.node.contacts import Contacts
from crdtd.node.memberships import DEFAULT_SPACE, Membership, Memberships
from crdtd.node.spaces import require_admin
from crdtd.trust.entries import Role
from crdtd.trust.identity import device_id, public_key
from crdtd.trust.invitations import Invitation
from crdtd.trust.pairing import Pairing
from crdtd.trust.roster import Roster

log = logging.getLogger(__name__)


class Refusal(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason: Reason = reason


def invite(
    memberships: Memberships, alias: str | None, role: Role | None, uses: int, lifetime: float
) -> tuple[Membership, Invitation]:
    membership = _only_space(memberships) if alias is None else memberships.named(alias)
    require_admin(memberships, membership, "invite")
    role = role or ("admin" if membership.alias == DEFAULT_SPACE else "writer")
    now = time.time()
    open_now = {n: one for n, one in membership.invitations.items() if one.expires > now}
    taken = {
        n for other in memberships.held() if other is not membership for n in other.invitations
    }
    invitation = Invitation.issue(role, uses, lifetime, now, taken | open_now.keys())
    open_now[invitation.code.number] = invitation
    memberships.commit(replace(membership, invitations=open_now))
    return membership, invitation


def _only_space(memberships: Memberships) -> Membership:
    current = [membership for membership in memberships.held() if not membership.displaced]
    if len(current) > 1:
        names = ", ".join(repr(membership.alias) for membership in current)
        raise Invalid(f"This device has several spaces ({names}). Choose one with --space.")
    return current[0] if current else memberships.named(DEFAULT_SPACE)


class Doorman:
    """Answers joiners."""

    def __init__(self, memberships: Memberships, contacts: Contacts) -> None:
        self._memberships = memberships
        self._contacts = contacts
        self._arithmetic = trio.CapacityLimiter(1)  # SPAKE2 is slow, and members come first

    async def answer(self, wire: Wire, request: Pair) -> None:
        """Admit the joiner, or raise Refusal."""
        joiner = device_id(request.certificate)
        public_key(request.certificate)
        proof = await self._check_code(wire, request)
        membership, invitation = self._invitation(request.number, joiner)
        if joiner in membership.roster.revoked:
            raise Refusal("revoked")
        await wire.send(Terms(proof, membership.id, membership.alias, invitation.role))
        accepted: Accept = await wire.receive(Accept)
        roster = self._grant(request, accepted.name)
        self._contacts.remember(joiner, Address(wire.address.host, accepted.port), accepted.name)
        entries = in_batches(roster.space, list(roster.entries.values()))
        await wire.send(*entries, Welcome(self._addresses_for(wire, roster)))

    async def _check_code(self, wire: Wire, request: Pair) -> bytes:
        """Return our proof. It is held back until the joiner's has checked, so a guess is spent
        exactly when the guesser learns something."""
        joiner, ours = device_id(request.certificate), self._memberships.identity.certificate
        code = self._invitation(request.number, joiner)[1].code
        pairing = await trio.to_thread.run_sync(
            lambda: Pairing("inviter", code, joiner=request.certificate, inviter=ours),
            limiter=self._arithmetic,
        )
        await wire.send(Share(pairing.share))
        theirs: Proof = await wire.receive(Proof)
        key = await trio.to_thread.run_sync(pairing.finish, theirs.share, limiter=self._arithmetic)
        # Looked up again, so that guesses made side by side still count one after the other.
        membership, invitation = self._invitation(request.number, joiner)
        if invitation.code == code and key.confirms("joiner", theirs.proof):
            return key.proof("inviter")
        log.warning("A wrong pairing code came from %s.", wire.address.host)
        if invitation.allows_one_guess:
            left = {n: one for n, one in membership.invitations.items() if n != request.number}
            self._memberships.enforce(replace(membership, invitations=left))
        raise Refusal("wrong_code")

    def _invitation(self, number: int, joiner: str) -> tuple[Membership, Invitation]:
        for membership in self._memberships.held():
            invitation = membership.invitations.get(number)
            is_admin = membership.roster.role(self._memberships.device) == "admin"
            if invitation and is_admin and invitation.admits(joiner, time.time()):
                return membership, invitation
        raise Refusal("unknown")

    def _grant(self, request: Pair, name: str) -> Roster:
        joiner, identity = device_id(request.certificate), self._memberships.identity
        membership, invitation = self._invitation(request.number, joiner)
        if joiner in invitation.redeemed_by:
            return membership.roster
        roster = membership.roster.granting(identity, request.certificate, name, invitation.role)
        invitations = membership.invitations | {request.number: invitation.redeemed(joiner)}
        try:
            self._memberships.commit(replace(membership, roster=roster, invitations=invitations))
        except StorageError as error:
            raise Refusal("storage") from error
        log.info("%r joined %r as %s.", name, membership.alias, invitation.role)
        return roster

    def _addresses_for(self, wire: Wire, roster: Roster) -> dict[str, tuple[str, int]]:
        """Where the other members were last found, as far as that means anything to the joiner."""
        return {
            device: address
            for device in roster.members
            for address in reversed(self._contacts[device].addresses)
            if not address.is_scoped and (wire.address.is_loopback or not address.is_loopback)
        }
