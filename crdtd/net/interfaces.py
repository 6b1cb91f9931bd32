"""This machine's usable addresses, and word of when they change or the machine has slept."""

import fcntl
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import ifaddr
import trio

from crdtd.net.addresses import Address

_SIOCGIFFLAGS = 0x8913
_IFF_LOOPBACK, _IFF_RUNNING, _IFF_MULTICAST = 0x8, 0x40, 0x1000
_IFA_F_TENTATIVE = 0x40
_LINK_AND_ADDRESS_EVENTS = 0x111
_SETTLE_SECONDS = 0.1
_CLOCK_CHECK_SECONDS = 30.0
_CLOCK_JUMP_SECONDS = 2.0


class LocalAddress(NamedTuple):
    interface: int
    ip: str
    multicast: bool


def local_addresses() -> frozenset[LocalAddress]:
    """Leaves out loopback, links that are down, and IPv6 addresses that cannot be used yet."""
    found = set()
    tentative = _tentative_addresses()
    for adapter in ifaddr.get_adapters():
        flags = _flags(adapter.name)
        if adapter.index and flags & _IFF_RUNNING and not flags & _IFF_LOOPBACK:
            for entry in adapter.ips:
                ip = entry.ip if isinstance(entry.ip, str) else entry.ip[0]
                if ip not in tentative:
                    found.add(LocalAddress(adapter.index, ip, bool(flags & _IFF_MULTICAST)))
    return frozenset(found)


def reachable_at(listening: Address) -> list[Address]:
    """The addresses that a person could give to another machine, IPv4 first."""
    if not listening.is_wildcard:
        return [listening]
    hosts = [local.ip for local in sorted(local_addresses()) if not local.ip.startswith("fe80:")]
    hosts = [host for host in hosts if ":" not in host or ":" in listening.host] or ["127.0.0.1"]
    return [Address(host, listening.port) for host in sorted(hosts, key=lambda host: ":" in host)]


def _flags(interface: str) -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock, suppress(OSError):
        reply = fcntl.ioctl(sock, _SIOCGIFFLAGS, struct.pack("40s", interface.encode()))
        return int(struct.unpack_from("H", reply, 16)[0])
    return 0  # it vanished while we looked


def _tentative_addresses() -> set[str]:
    with suppress(OSError):  # the file is missing where IPv6 is off
        rows = [line.split() for line in Path("/proc/net/if_inet6").read_text().splitlines()]
        return {
            socket.inet_ntop(socket.AF_INET6, bytes.fromhex(row[0]))
            for row in rows
            if int(row[4], 16) & _IFA_F_TENTATIVE
        }
    return set()


async def watch_network(
    on_change: Callable[[set[str]], None], on_resume: Callable[[], None]
) -> None:
    """`on_change` gets the addresses that were lost.

    A resume shows as a jump of the wall clock against the one that stops during sleep.
    """
    with trio.socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as events:
        await events.bind((0, _LINK_AND_ADDRESS_EVENTS))
        addresses, offset = local_addresses(), time.time() - time.monotonic()
        while True:
            changed = await _burst_of_events(events)
            last_offset, offset = offset, time.time() - time.monotonic()
            if abs(offset - last_offset) > _CLOCK_JUMP_SECONDS:
                on_resume()
            before = addresses
            if changed:
                with suppress(OSError):  # out of descriptors; the next event will do
                    addresses = local_addresses()
            if addresses != before:
                on_change({local.ip for local in before - addresses})


async def _burst_of_events(events: trio.socket.SocketType) -> bool:
    heard = False
    with trio.move_on_after(_CLOCK_CHECK_SECONDS) as scope:
        while True:
            with suppress(OSError):  # an overflow is news too
                await events.recv(1)
            if not heard:
                heard, scope.deadline = True, trio.current_time() + _SETTLE_SECONDS
    return heard
