"""Why a peer cannot be reached, in words that give the remedy."""

import errno
import socket
import ssl
from typing import NamedTuple

import trio

from crdtd.errors import StorageError
from crdtd.net.addresses import Address
from crdtd.net.messages import ProtocolMismatch
from crdtd.sync import PeerError
from crdtd.trust.encoding import Rejected

# What a peer or the network can cause. Anything else is a bug of ours.
EXPECTED = (OSError, Rejected, PeerError, StorageError, trio.ClosedResourceError)


class Problem(NamedTuple):
    kind: str
    message: str


def first_in(error: BaseException) -> BaseException:
    """Look through the groups in which trio wraps an exception."""
    return first_in(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def diagnose(error: BaseException, address: Address) -> Problem:
    match error := first_in(error):
        case ProtocolMismatch():
            return Problem("protocol", f"{address} speaks {error}. Upgrade the older crdtd.")
        case Rejected() | PeerError():
            return Problem("misbehaved", f"{address} was cut off ({error}).")
        case StorageError():
            return Problem("storage", f"This device cannot serve {address}. {error}")
        case ssl.SSLError() if "ALERT" in (error.reason or ""):
            return not_shared(address)
        case ssl.SSLError():
            return Problem("not_crdtd", f"TLS with {address} failed. Is that crdtd's port?")
        case socket.gaierror():
            return Problem("dns", f"The name {address.host!r} does not resolve. Check it and DNS.")
        case ConnectionRefusedError():
            return Problem(
                "refused",
                f"{address} refuses connections. Start crdtd there, or let TCP port "
                f"{address.port} through its firewall.",
            )
        case TimeoutError():
            return Problem(
                "no_answer",
                f"{address} does not answer. The machine is off or asleep, or a firewall blocks "
                f"TCP port {address.port}.",
            )
        case OSError(errno=errno.EHOSTUNREACH | errno.ENETUNREACH | errno.EADDRNOTAVAIL):
            return Problem(
                "unreachable",
                f"There is no route to {address}. The machine is off or on another network, or a "
                f"firewall rejects TCP port {address.port}.",
            )
        case OSError():
            return Problem("lost", f"The connection to {address} broke: {error.strerror or error}.")
    return Problem("internal", f"The connection to {address} ended with {type(error).__name__}.")


def not_shared(address: Address) -> Problem:
    return Problem(
        "not_paired",
        f"The device at {address} shares no space with this one. It may have left or have a new "
        "key. Pair them with `crdtd invite` and `crdtd join`.",
    )
