"""The errors that arise in the client itself. The daemon's are in `crdtd.errors`."""

from crdtd.errors import CrdtdError, Invalid


class DaemonUnreachable(CrdtdError):
    """There is no daemon to talk to. The request took no effect."""

    kind = "unreachable"


class ConnectionLost(DaemonUnreachable):
    """The request was sent but its answer never came, so it may have taken effect."""

    kind = "connection_lost"


class Dropped(Invalid):
    """A numbered write took no effect, because the one before it was refused."""
