"""Looks for what keeps this device from syncing, and says what to do about it."""

import shutil
from collections.abc import Iterator
from typing import Literal

import msgspec
import trio

from crdtd.net.addresses import Address
from crdtd.node import Node
from crdtd.node.status import PeerStatus, status

_LOW_DISK_BYTES = 100 << 20
_LOOK_SECONDS = 3.5


class Finding(msgspec.Struct):
    level: Literal["ok", "warning", "problem"]
    kind: str
    message: str


async def examine(node: Node) -> list[Finding]:
    await _look_around(node)
    state = await status(node)
    running = f"The daemon is running as {state.device.name!r}, on {state.device.address}."
    findings = [Finding("ok", "daemon", running), _disk(node), _discovery(node)]
    findings += [Finding("problem", alarm.kind, alarm.message) for alarm in state.alarms]
    findings += [Finding("warning", warning.kind, warning.message) for warning in state.warnings]
    if not state.peers and not state.alarms:
        remedy = "Run `crdtd invite` on one device and `crdtd join CODE` on the other."
        findings.append(Finding("problem", "not_paired", f"This device is not paired. {remedy}"))
    missing = node.network.routes.missing()
    findings += [_peer(node, peer, peer.id in missing) for peer in state.peers]
    return [*findings, *_configured_addresses(node, state.peers)]


async def _look_around(node: Node) -> None:
    """Ask the network afresh, and wait until each attempt under way has had its outcome."""
    routes = node.network.routes

    def is_explained(address: Address) -> bool:
        """That a connection was lost says nothing of why the next one fails."""
        return address in routes.problems and routes.problems[address].kind != "lost"

    if node.network.discovery:
        node.network.discovery.browse()
    with trio.move_on_after(_LOOK_SECONDS):
        while (node.config.discovery and not routes.sighted_lately()) or any(
            not is_explained(address) for group in routes.wanted() for address in group
        ):
            await trio.sleep(0.05)


def _disk(node: Node) -> Finding:
    folder = node.memberships.folder.path
    free = shutil.disk_usage(folder).free
    message = f"{free >> 20:,} MiB are free for {folder}."
    if free < _LOW_DISK_BYTES:
        return Finding("problem", "low_disk", f"Only {message} Free some: writes fail without it.")
    return Finding("ok", "disk", message)


def _discovery(node: Node) -> Finding:
    discovery = node.network.discovery
    instead = "give `crdtd run` a --peer HOST:PORT, and `crdtd join` a --via HOST:PORT."
    if not node.config.discovery:
        return Finding("ok", "discovery", "mDNS is off; only given and remembered addresses count.")
    if discovery and discovery.problem:
        return Finding("warning", "no_multicast", f"{discovery.problem} Without it, {instead}")
    if node.network.routes.sighted_lately():
        return Finding("ok", "discovery", "mDNS hears other devices.")
    return Finding(
        "warning",
        "no_multicast",
        "mDNS hears no other device. If one is running on this network, multicast is blocked: "
        f"allow UDP port 5353, or {instead}",
    )


def _peer(node: Node, peer: PeerStatus, is_wanted: bool) -> Finding:
    if peer.state != "offline":
        if peer.error:
            return Finding("problem", "sync", f"{peer.name!r}: {peer.error}")
        return Finding("ok", "peer", f"{peer.name!r} is connected at {peer.address}.")
    if problem := node.network.routes.problem(peer.id):
        return Finding("problem", problem.kind, f"{peer.name!r} is offline. {problem.message}")
    if not is_wanted and not node.network.peers.sessions(peer.id):
        return Finding("ok", "peer", f"{peer.name!r} is served through other members.")
    if peer.address:
        return Finding("problem", "no_answer", f"{peer.name!r} is not answering at {peer.address}.")
    return Finding(
        "problem",
        "no_address",
        f"No address is known for {peer.name!r}. Start crdtd there, or name it with --peer.",
    )


def _configured_addresses(node: Node, peers: list[PeerStatus]) -> Iterator[Finding]:
    routes, listed = node.network.routes, {peer.id for peer in peers}
    for address in routes.unmatched():
        if routes.owner(address) not in listed and (problem := routes.problems.get(address)):
            yield Finding("problem", problem.kind, f"--peer: {problem.message}")
