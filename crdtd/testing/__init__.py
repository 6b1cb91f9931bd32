"""Throwaway daemons for tests: real processes on loopback, with discovery off.

with Cluster() as cluster:
    laptop, desktop = cluster.paired(2)
    cluster.partition([laptop], [desktop])
    laptop.client().put("note", {"title": "written apart"})
    cluster.heal()
    cluster.settle()
"""

from crdtd.testing.cluster import Cluster
from crdtd.testing.daemon import Daemon, eventually

__all__ = ["Cluster", "Daemon", "eventually"]
