"""The replication protocol of one space, as state machines without sockets or clocks."""

from crdtd.sync.messages import PeerError

__all__ = ["PeerError"]
