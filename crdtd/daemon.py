"""The daemon: one node, its local socket and the service manager, in one nursery."""

import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import ExitStack

import trio

from crdtd import __version__, locations, systemd
from crdtd.api import server
from crdtd.config import Config
from crdtd.errors import CrdtdError
from crdtd.net.addresses import Address
from crdtd.net.listener import listen
from crdtd.node import Node, logs, metrics
from crdtd.node.folder import Folder
from crdtd.node.problems import first_in

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    """Block until SIGTERM or SIGINT. Raises CrdtdError if the daemon cannot start."""
    logs.configure()
    os.umask(0o077)
    _tune_interpreter()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        trio.run(_serve, config)
    except* CrdtdError as refusals:
        raise first_in(refusals) from None


def _tune_interpreter() -> None:
    sys.setswitchinterval(0.0005)  # keeps the event loop quick beside big work in a thread
    sys.setrecursionlimit(10_000)  # merges can nest deeper than any one write may
    threading.stack_size(16 << 20)
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)  # facts are millions of tuples, and never form cycles


async def _serve(config: Config) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals, ExitStack() as stack:
        folder = Folder(locations.state_dir())
        stack.enter_context(folder.locked())
        port = listen(Address.parse(config.listen) if config.listen else None)
        node = Node(folder, config, stack.enter_context(port))
        scrapers = config.metrics and stack.enter_context(listen(Address.parse(config.metrics)))
        clients = _local_socket(config, stack)
        async with trio.open_nursery() as nursery:
            await nursery.start(node.run)
            nursery.start_soon(server.serve, clients, node, config.socket_group)
            if scrapers:
                nursery.start_soon(metrics.serve, scrapers, node)
            if "NOTIFY_SOCKET" in os.environ:
                nursery.start_soon(_report_to_systemd, node)
            if interval := systemd.watchdog_interval():
                nursery.start_soon(_feed_watchdog, interval)
            log.info("crdtd %s is %r, on %s.", __version__, config.name, node.network.address)
            await anext(signals)
            systemd.notify("STOPPING=1")
            nursery.cancel_scope.cancel()
    log.info("Stopped.")


def _local_socket(config: Config, stack: ExitStack) -> socket.socket:
    if inherited := systemd.inherited_socket():
        inherited.setblocking(False)
        return stack.enter_context(inherited)
    path = locations.daemon_socket()
    listener = stack.enter_context(server.listen(path, config.socket_group))
    stack.callback(path.unlink, missing_ok=True)
    return listener


async def _report_to_systemd(node: Node) -> None:
    network, last = node.network, ""
    while True:
        fellows = network.routes.fellows()
        connected = sum(bool(network.peers.sharing(device)) for device in fellows)
        line = f"{connected} of {len(fellows)} peers connected" if fellows else "Not paired yet"
        if line != last:
            systemd.notify(f"STATUS={line}" if last else f"READY=1\nSTATUS={line}")
            last = line
        await network.changed.wait()


async def _feed_watchdog(interval: float) -> None:
    while True:
        systemd.notify("WATCHDOG=1")
        await trio.sleep(interval)
