"""Questions that the membership and network tests ask of a daemon."""

from crdtd.errors import NotFound
from crdtd.testing import eventually


def states(daemon):
    return {peer["name"]: peer["state"] for peer in daemon.call("status")["peers"]}


def alarms(daemon):
    return {alarm["kind"] for alarm in daemon.call("status")["alarms"]}


def findings(daemon):
    return {found["kind"] for found in daemon.call("doctor")["findings"] if found["level"] != "ok"}


def spaces(daemon):
    return {space["name"]: space["role"] for space in daemon.call("status")["spaces"]}


def write(daemon, key, value=True, doc="doc"):
    daemon.call("put", doc=doc, path=f"/{key}", value=value)


def read(daemon, doc="doc"):
    try:
        return daemon.call("get", doc=doc)["value"]
    except NotFound:
        return {}


def arrives(daemon, *keys, doc="doc"):
    eventually(lambda: read(daemon, doc).keys() >= set(keys), f"{keys} to reach {daemon.name}")


def sees(daemon, **expected):
    """Wait until the daemon lists exactly these peers, in these states."""
    eventually(lambda: states(daemon) == expected, f"{daemon.name} to see {expected}")
