"""Keeps this device connected to its neighbours. No fault of a connection escapes from here."""

import importlib
import logging
import secrets
import socket
import ssl
import time
from typing import TYPE_CHECKING

import trio

from crdtd.net import tls
from crdtd.net.addresses import Address
from crdtd.net.dialer import Dialer, connect
from crdtd.net.interfaces import watch_network
from crdtd.net.listener import STRANGER_SECONDS, Lobby, accept_forever
from crdtd.net.messages import PROTOCOL, Hello, ProtocolMismatch
from crdtd.net.wire import Wire
from crdtd.node.contacts import Contacts
from crdtd.node.guests import Guests
from crdtd.node.introductions import knock, worth_knocking
from crdtd.node.memberships import Memberships
from crdtd.node.peers import Peers
from crdtd.node.problems import EXPECTED, Problem, diagnose, not_shared
from crdtd.node.routes import Routes
from crdtd.node.session import Session

if TYPE_CHECKING:
    from crdtd.net.discovery import Discovery

log = logging.getLogger(__name__)


class Network:
    def __init__(
        self, memberships: Memberships, contacts: Contacts, listener: socket.socket
    ) -> None:
        self.memberships = memberships
        self.contacts = contacts
        self.address = Address.of_socket(listener.getsockname())
        self.peers = Peers()
        self.routes = Routes(memberships, contacts, self.peers)
        self.guest_context = tls.client_context(None)
        self.discovery: Discovery | None = None
        self.changed = trio.Event()  # replaced each time that it is set
        self._listener = listener
        self._lobby = Lobby()
        self._guests = Guests(memberships, contacts)
        self._dialer = Dialer(self.routes.wanted, self._dial)
        self._greeting: set[str] = set()
        self._was_cloned = False
        self._adopt_identity()
        memberships.on_change = self._memberships_changed

    @property
    def is_cloned(self) -> bool:
        """Only a current member is believed."""
        told = any(session.says_we_are_cloned and session.channels for session in self.peers)
        return told or bool(self.routes.twins)

    async def run(self) -> None:
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(accept_forever, self._listener, self._answer)
            self._nursery.start_soon(self._dialer.run)
            self._nursery.start_soon(watch_network, self._network_changed, self._resumed)
            if self.memberships.config.discovery:
                self._nursery.start_soon(self._discover)

    async def _discover(self) -> None:
        # Loading zeroconf takes a while, and remembered addresses should not wait for it.
        module = await trio.to_thread.run_sync(importlib.import_module, "crdtd.net.discovery")
        self.discovery = discovery = module.Discovery(
            self._device, self.address, self.routes.missing, self._sighted
        )
        await discovery.run()

    def _adopt_identity(self) -> None:
        self._device = self.memberships.device
        self._run = secrets.token_bytes(8)
        self._member_context = tls.client_context(self.memberships.folder.identity_file)
        self._server_context: ssl.SSLContext | None = None

    def _memberships_changed(self) -> None:
        self._server_context = None
        if self._device != self.memberships.device:
            self._adopt_identity()
            self.routes.twins.clear()
            self._start_over()
        for session in self.peers:
            session.refresh()
        self.routes.forget_knocks()
        self._dialer.hurry()
        self._reconsider()

    def _resumed(self) -> None:
        """A snapshot can be resumed twice, so nothing drawn before the sleep is unique any more."""
        log.info("The clock jumped, as it does after sleep. Reconnecting.")
        self._run = secrets.token_bytes(8)
        self._renew_replicas()
        self._start_over()

    def _start_over(self) -> None:
        for session in self.peers:
            session.close()
        self._network_changed(set())

    def _network_changed(self, lost: set[str]) -> None:
        self.routes.own.clear()
        self._dialer.hurry()
        for session in self.peers:
            if session.wire.local_ip in lost:
                session.close()
            else:
                session.link.ping()
        if self.discovery:
            self.discovery.device = self._device
            self.discovery.restart()

    def _sighted(self, device: str, addresses: list[Address]) -> None:
        self.routes.sighted(device, addresses)
        self._dialer.reconsider()

    def _reconsider(self) -> None:
        if self.is_cloned and not self._was_cloned:
            log.error("Another machine is using this device's key. Run `crdtd identity reset`.")
            self._renew_replicas()
        self._was_cloned = self.is_cloned
        self._dialer.reconsider()
        if self.discovery:
            self.discovery.reconsider()
        self.changed.set()
        self.changed = trio.Event()

    def _renew_replicas(self) -> None:
        for store in self.memberships.stores.values():
            store.renew_replica()

    def _known_certificates(self) -> set[bytes]:
        """Former members count, so that they can be told why they are out."""
        rosters = [membership.roster for membership in self.memberships.all.values()]
        grants = [grant for roster in rosters for grant in roster.ever_granted.values()]
        return {self.memberships.identity.certificate, *(grant.certificate for grant in grants)}

    async def _answer(self, sock: socket.socket, address: Address) -> None:
        with sock:
            try:
                session = None
                with self._lobby.stay(address.host) as stay:
                    wire = Wire(sock, address, self._accepting_context())
                    session = await self._let_in(wire, stay)
                if session:
                    await self._converse(session)
            except Exception as error:
                _log_if_unexpected(error)

    def _accepting_context(self) -> ssl.SSLContext:
        if self._server_context is None:
            identity_file = self.memberships.folder.identity_file
            self._server_context = tls.server_context(identity_file, self._known_certificates())
        return self._server_context

    async def _let_in(self, wire: Wire, stay: trio.CancelScope) -> Session | None:
        await wire.handshake()
        if not wire.certificate:
            await self._guests.serve(wire, stay)
        elif wire.certificate in self._known_certificates():
            try:
                return await self._greet(wire)
            except ProtocolMismatch as error:
                self.routes.failed(wire.device, diagnose(error, wire.address))
        return None

    async def _dial(self, address: Address) -> None:
        device = None
        try:
            wire = await connect(address, self._member_context)
            device = wire.device
            problem = await self._pursue(wire)
        except Exception as error:
            _log_if_unexpected(error)
            problem = diagnose(error, address)
        if problem:
            self.routes.failed(address, problem)
            if device and problem.kind == "not_paired":
                await self._introduce(address, device)
        self.routes.dialled(address)
        self._reconsider()

    async def _pursue(self, wire: Wire) -> Problem | None:
        """Of several calls that reach one device, only the first goes on to show who we are."""
        device, session = wire.device, None
        self.routes.answered(wire.address, device)
        try:
            if device != self._device and device not in self.routes.fellows():
                return not_shared(wire.address)
            if not self.peers.reached(device) and device not in self._greeting:
                self._greeting.add(device)
                try:
                    session = await self._greet(wire)
                finally:
                    self._greeting.remove(device)
        finally:
            if session:
                self._nursery.start_soon(self._converse, session)
            else:
                wire.socket.close()
        return None

    async def _introduce(self, address: Address, device: str) -> None:
        if not (self.routes.may_knock(device) and worth_knocking(self.memberships, device)):
            return
        self.routes.knocking(device)
        try:
            with (
                trio.move_on_after(STRANGER_SECONDS),
                await connect(address, self.guest_context) as wire,
            ):
                if await knock(wire, self.memberships):
                    self.contacts.remember(wire.device, address)
        except Exception as error:
            _log_if_unexpected(error)

    async def _greet(self, wire: Wire) -> Session | None:
        """Return the session, if it is one to keep."""
        session = Session(wire, self.memberships, self._reconsider)
        name, our_run = self.memberships.config.name, self._run
        await session.greet(Hello(PROTOCOL, name, self.address.port, int(time.time()), our_run))
        address = session.address
        if our_run != self._run:
            return None  # we slept or changed keys meanwhile
        if wire.device == self._device:
            (self.routes.own if session.hello.run == our_run else self.routes.twins).add(address)
            self._reconsider()
            return None
        if not self.peers.add(session, self._device, self._nursery):
            return None
        if wire.device in self.routes.fellows():
            self.contacts.remember(wire.device, address, session.hello.name)
            self.routes.connected(wire.device)
            log.info("Connected to %r at %s.", session.hello.name, address)
        self._drop_spare_sessions()
        return session

    def _drop_spare_sessions(self) -> None:
        """In a large space, hang up on the stand-ins for neighbours that are back."""
        spare = self.routes.fellows() - self.routes.neighbours()
        spare -= {self.routes.owner(address) for address in self.routes.configured}
        for session in self.peers:
            if session.wire.dialled and session.device in spare:
                session.close()

    async def _converse(self, session: Session) -> None:
        wire = session.wire
        try:
            with wire:
                await session.run()
            problem = None if session.ever_shared else not_shared(wire.address)
        except Exception as error:
            _log_if_unexpected(error)
            problem = diagnose(error, wire.address)
        finally:
            self.peers.remove(session)
            if session.ever_shared:
                self.contacts.saw(session.device)
        for survivor in self.peers.sharing(session.device)[:1]:  # a twin may have been noted last
            self.contacts.remember(survivor.device, survivor.address, survivor.hello.name)
        if problem and not self.peers.reached(session.device):
            self.routes.failed(session.device, problem)
            if session.ever_shared:
                log.info("Lost %r. %s", session.hello.name, problem.message)
        self._reconsider()


def _log_if_unexpected(error: Exception) -> None:
    if ExceptionGroup("", [error]).split(EXPECTED)[1]:
        log.error("A bug ended a connection.", exc_info=error)
