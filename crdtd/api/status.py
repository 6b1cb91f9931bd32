"""Socket methods that report on the device and wait for its peers."""

import math
from typing import Annotated

import msgspec
import trio

from crdtd.api.connection import Connection
from crdtd.api.registry import Empty, Params, method
from crdtd.errors import Timeout
from crdtd.node import Node
from crdtd.node.doctor import Finding, examine
from crdtd.node.memberships import DEFAULT_SPACE
from crdtd.node.status import Status, status
from crdtd.space import Space


class WaitParams(Params):
    space: str | None = None
    peers: Annotated[int, msgspec.Meta(ge=0)] | None = None
    timeout: Annotated[float, msgspec.Meta(ge=0)] | None = None


class Diagnosis(msgspec.Struct):
    healthy: bool
    findings: list[Finding]


@method("status")
async def report_status(connection: Connection, params: Params) -> Status:
    """The device, its spaces and peers, and any alarms and warnings."""
    return await status(connection.node)


@method("wait", in_order=False)
async def wait(connection: Connection, params: WaitParams) -> Empty:
    """Return once this device and its peers each have on disk what the other had at the call."""
    node = connection.node
    aliases = _shared_spaces(node) if params.space is None else [params.space]
    with trio.move_on_after(math.inf if params.timeout is None else params.timeout):
        for alias in aliases:
            await _wait_in(node, alias, params.peers)
        return Empty()
    raise Timeout(
        f"The peers did not confirm within {params.timeout:g} s. The changes are safe on this "
        "device and sync goes on; `crdtd status` shows who is offline or behind."
    )


async def _wait_in(node: Node, alias: str, peers: int | None) -> None:
    """Start again if the name passes to another space meanwhile, as it does in a join."""

    async def until_replaced(store: Space, scope: trio.CancelScope) -> None:
        while node.spaces().get(alias) is store:
            await node.network.changed.wait()
        scope.cancel()

    while True:
        store = node.space(alias)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_replaced, store, nursery.cancel_scope)
            await store.wait(peers)
            nursery.cancel_scope.cancel()
            return


def _shared_spaces(node: Node) -> list[str]:
    memberships = node.memberships
    shared = [
        one.alias for one in memberships.held() if memberships.fellows(one) and not one.displaced
    ]
    return shared or [DEFAULT_SPACE]


@method("doctor", in_order=False)
async def doctor(connection: Connection, params: Params) -> Diagnosis:
    """Look for what keeps this device from syncing. Each finding gives its remedy."""
    findings = await examine(connection.node)
    return Diagnosis(all(finding.level != "problem" for finding in findings), findings)
