"""The status in Prometheus's text format, over the least HTTP that a scraper needs."""

import logging
import socket
from collections.abc import Callable, Iterator, Mapping

import trio

from crdtd.net.addresses import Address
from crdtd.net.listener import Lobby, accept_forever
from crdtd.node import Node
from crdtd.node.status import PeerStatus, Status, status

log = logging.getLogger(__name__)

_MAX_REQUEST_BYTES = 16384
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})

Sample = tuple[Mapping[str, str], float]


def render(state: Status) -> str:
    def by_space(field: str) -> list[Sample]:
        return [({"space": space.name}, getattr(space, field)) for space in state.spaces]

    def by_peer(read: Callable[[PeerStatus], float | None]) -> list[Sample]:
        return [({"peer": peer.name, "id": peer.id}, int(read(peer) or 0)) for peer in state.peers]

    device = state.device
    about = {"name": device.name, "id": device.id, "version": device.version}
    families: list[tuple[str, str, list[Sample]]] = [
        ("info", "This device.", [(about, 1)]),
        ("alarms", "Alarms raised now.", [({}, len(state.alarms))]),
        ("warnings", "Warnings raised now.", [({}, len(state.warnings))]),
        ("documents", "Documents in the space.", by_space("docs")),
        ("conflicts", "Unsettled conflicts in the space.", by_space("conflicts")),
        ("peer_up", "1 if the peer is connected.", by_peer(lambda p: p.state != "offline")),
        ("peer_synced", "1 if the peer is in step.", by_peer(lambda p: p.state == "synced")),
        ("peer_behind", "Changes that the peer may lack.", by_peer(lambda p: p.behind)),
        ("peer_last_seen_seconds", "Unix time, or 0.", by_peer(lambda p: p.last_seen)),
        ("peer_sent_bytes_total", "Bytes sent.", by_peer(lambda p: p.bytes_sent)),
        ("peer_received_bytes_total", "Bytes received.", by_peer(lambda p: p.bytes_received)),
    ]
    return "".join(line for family in families for line in _lines(*family))


def _lines(name: str, meaning: str, samples: list[Sample]) -> Iterator[str]:
    yield f"# HELP crdtd_{name} {meaning}\n"
    yield f"# TYPE crdtd_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for labels, value in samples:
        inside = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
        yield f"crdtd_{name}{{{inside}}} {value}\n" if inside else f"crdtd_{name} {value}\n"


async def serve(listener: socket.socket, node: Node) -> None:
    lobby = Lobby()

    async def answer(sock: socket.socket, address: Address) -> None:
        try:
            with sock, lobby.stay(address.host):
                async with trio.SocketStream(trio.socket.from_stdlib_socket(sock)) as stream:
                    await stream.send_all(await _response(await _request(stream), node))
        except (OSError, trio.BrokenResourceError):
            pass
        except Exception:
            log.exception("A bug ended a request for metrics.")

    await accept_forever(listener, answer)


async def _request(stream: trio.SocketStream) -> bytes:
    request = b""
    async for data in stream:
        request += data
        if b"\r\n\r\n" in request or len(request) > _MAX_REQUEST_BYTES:
            break
    return request


async def _response(request: bytes, node: Node) -> bytes:
    if request.startswith((b"GET /metrics ", b"GET /metrics?")):
        outcome, body = "200 OK", render(await status(node)).encode()
    else:
        outcome, body = "404 Not Found", b"Only GET /metrics is served.\n"
    head = (
        f"HTTP/1.1 {outcome}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + body
