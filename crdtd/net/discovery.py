"""mDNS. It supplies addresses and proves nothing; all it gives away is a device id and a port.

zeroconf's own browser stops asking after a few seconds and ignores a peer's restart, so we send
the questions ourselves and take every answer as news.
"""

import logging
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import trio
from zeroconf import (
    DNSAddress,
    DNSOutgoing,
    DNSQuestion,
    DNSService,
    IPVersion,
    RecordUpdate,
    RecordUpdateListener,
    ServiceInfo,
    Zeroconf,
)

from crdtd.net.addresses import Address
from crdtd.net.interfaces import LocalAddress, local_addresses

log = logging.getLogger(__name__)

SERVICE = "_crdtd._tcp.local."
_INSTANCE = re.compile(r"([a-z2-7]{32})\." + re.escape(SERVICE))
_TYPE_PTR, _TYPE_SRV, _CLASS_IN = 12, 33, 1
_SEEK_SECONDS = 3.0
_SEEKS_PER_BROWSE = 20
_RETRY_SECONDS = 5.0
_MAX_QUESTIONS = 24  # what fits in one packet
_MAX_ADDRESSES = 16


class Discovery:
    """Announces this device and reports others. It asks only while someone is `missing`."""

    def __init__(
        self,
        device: str,
        listening: Address,
        missing: Callable[[], list[str]],
        on_sighting: Callable[[str, list[Address]], None],
    ) -> None:
        self.problem: str | None = None
        self.device = device
        self._listening = listening
        self._missing = missing
        self._on_sighting = on_sighting
        self._host = f"crdtd-{secrets.token_hex(6)}.local."
        self._zeroconf: Zeroconf | None = None
        self._restart = trio.CancelScope()
        self._wake = trio.Event()

    def restart(self) -> None:
        """Start afresh on the interfaces that exist now."""
        self._restart.cancel()

    def reconsider(self) -> None:
        self._wake.set()

    def browse(self) -> None:
        """Ask every device on the network to answer."""
        self._ask([DNSQuestion(SERVICE, _TYPE_PTR, _CLASS_IN)])

    async def run(self) -> None:
        while True:
            with trio.CancelScope() as self._restart:
                try:
                    await self._serve()
                except Exception as error:  # zeroconf raises many kinds as interfaces come and go
                    self._report(f"mDNS failed: {error!r}")
                    await trio.sleep(_RETRY_SECONDS)

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

    async def _serve(self) -> None:
        everywhere = self._listening.is_wildcard
        usable = [
            local
            for local in local_addresses()
            if local.multicast and (everywhere or local.ip == self._listening.host.split("%")[0])
        ]
        if not usable:
            self._report("No network interface that this daemon listens on can multicast.")
            await trio.sleep_forever()
        zeroconf = self._zeroconf = await trio.to_thread.run_sync(_open, usable)
        try:
            self._report(None)
            scopes = {local.interface for local in usable if ":" in local.ip}
            zeroconf.add_listener(_Listener(self._host, scopes, self._on_sighting), None)
            self.browse()
            await trio.to_thread.run_sync(self._announce, zeroconf, usable)
            await self._seek()
        finally:
            self._zeroconf = None
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(zeroconf.close)

    def _announce(self, zeroconf: Zeroconf, usable: list[LocalAddress]) -> None:
        ipv4_only = self._listening.host == "0.0.0.0"
        info = ServiceInfo(
            SERVICE,
            f"{self.device}.{SERVICE}",
            self._listening.port,
            server=self._host,
            parsed_addresses=[local.ip for local in usable if not (ipv4_only and ":" in local.ip)],
        )
        zeroconf.register_service(info, cooperating_responders=True)

    async def _seek(self) -> None:
        rounds = 0
        while True:
            self._wake = trio.Event()
            if not (missing := self._missing()):
                await self._wake.wait()
                continue
            if rounds % _SEEKS_PER_BROWSE == 0:
                self.browse()  # for members that joined without our hearing of it
            chosen = secrets.SystemRandom().sample(missing, min(len(missing), _MAX_QUESTIONS))
            self._ask([DNSQuestion(f"{one}.{SERVICE}", _TYPE_SRV, _CLASS_IN) for one in chosen])
            rounds += 1
            await trio.sleep(_SEEK_SECONDS)

    def _ask(self, questions: list[DNSQuestion]) -> None:
        if self._zeroconf:
            query = DNSOutgoing(0)
            for question in questions:
                query.add_question(question)
            self._zeroconf.send(query)


def _open(usable: list[LocalAddress]) -> Zeroconf:
    ipv4 = {local.interface: local.ip for local in usable if ":" not in local.ip}
    ipv6 = {local.interface for local in usable if ":" in local.ip}
    version = IPVersion.All if ipv4 and ipv6 else IPVersion.V4Only if ipv4 else IPVersion.V6Only
    return Zeroconf([*ipv4.values(), *ipv6], ip_version=version, use_asyncio=False)


class _Listener(RecordUpdateListener):
    """Runs in zeroconf's thread, and hands what it hears to trio's."""

    def __init__(
        self, own_host: str, scopes: set[int], on_sighting: Callable[[str, list[Address]], None]
    ) -> None:
        self._own_host = own_host
        self._scopes = scopes
        self._on_sighting = on_sighting
        self._token = trio.lowlevel.current_trio_token()

    def async_update_records(self, zc: Zeroconf, now: float, records: list[RecordUpdate]) -> None:
        fresh = [update.new for update in records if not update.new.is_expired(now)]
        for service in fresh:
            if not isinstance(service, DNSService) or service.server_key == self._own_host:
                continue
            if named := _INSTANCE.fullmatch(service.key):
                addresses = [
                    address
                    for record in [*fresh, *zc.cache.entries_with_name(service.server_key)]
                    if isinstance(record, DNSAddress) and record.key == service.server_key
                    for address in self._addresses(record, service.port)
                ]
                unique = list(dict.fromkeys(addresses))[:_MAX_ADDRESSES]
                with suppress(trio.RunFinishedError):
                    self._token.run_sync_soon(self._on_sighting, named[1], unique)

    def _addresses(self, record: DNSAddress, port: int) -> list[Address]:
        if len(record.address) not in (4, 16):
            return []
        family = socket.AF_INET if len(record.address) == 4 else socket.AF_INET6
        address = Address(socket.inet_ntop(family, record.address), port)
        if not address.host.startswith("fe80:"):
            return [] if address.is_loopback else [address]
        # An answer that came over IPv4 does not say which link it was heard on.
        scopes = [record.scope_id] if record.scope_id else self._scopes
        return [Address.of_socket((address.host, port, 0, scope)) for scope in scopes]
