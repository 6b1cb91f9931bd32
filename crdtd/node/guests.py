"""All that a connection without a certificate may do: pair, or show a chain of grants."""

import trio

from crdtd.net.listener import PAIRING_SECONDS, Strikes
from crdtd.net.messages import Knock, Pair, ProtocolMismatch, Refuse, check_protocol
from crdtd.net.wire import Wire
from crdtd.node.contacts import Contacts
from crdtd.node.introductions import answer_knock
from crdtd.node.inviting import Doorman, Refusal
from crdtd.node.memberships import Memberships
from crdtd.trust.encoding import decode


class Guests:
    def __init__(self, memberships: Memberships, contacts: Contacts) -> None:
        self._memberships = memberships
        self._doorman = Doorman(memberships, contacts)
        self._strikes = Strikes()

    async def serve(self, wire: Wire, stay: trio.CancelScope) -> None:
        opening = await wire.receive_payload()
        try:
            check_protocol(opening)
            request = decode(opening, Pair | Knock)
            if isinstance(request, Knock):
                await answer_knock(wire, self._memberships, request)
            else:
                # A whole fleet may be queueing for the arithmetic.
                stay.relative_deadline = PAIRING_SECONDS
                await self._pair(wire, request)
        except ProtocolMismatch:
            await wire.send(Refuse("protocol"))
        except Refusal as refusal:
            await wire.send(Refuse(refusal.reason))

    async def _pair(self, wire: Wire, request: Pair) -> None:
        if self._strikes.bars(wire.address.host):
            raise Refusal("busy")
        try:
            await self._doorman.answer(wire, request)
        except BaseException:
            self._strikes.add(wire.address.host)
            raise
