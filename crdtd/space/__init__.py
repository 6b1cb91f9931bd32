"""A running space: its replica, neighbours, watchers and upkeep, on the event loop."""

from crdtd.space.channel import Channel
from crdtd.space.space import Space
from crdtd.space.summary import Summary

__all__ = ["Channel", "Space", "Summary"]
