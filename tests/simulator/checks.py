"""What must hold once the faults have stopped."""

import trio

from crdtd.lattice.facts import covers
from crdtd.store import rewrite
from crdtd.store.pages import Pages
from crdtd.store.tree import EMPTY, Tree
from tests.histories import exact
from tests.simulator import workload
from tests.simulator.client import App

_QUIET_SECONDS = 12  # longer than any stall, retry or thinking time
_PATIENCE_SECONDS = 84
_REPAIR_SECONDS = 600


async def until_quiet(world, reconnect):
    """On the slowest links a repair takes minutes, so time in which new pages arrive is free."""
    patience, deadline = _PATIENCE_SECONDS, trio.current_time() + _REPAIR_SECONDS
    while patience > 0 and trio.current_time() < deadline:
        before, fetched = world.seen["bytes sent"], len(world.fetched)
        for _ in range(2):  # a connection that was about to close is dialled again
            reconnect()
            await trio.sleep(_QUIET_SECONDS / 2)
        if world.seen["bytes sent"] == before:
            return
        if len(world.fetched) == fetched:
            patience -= _QUIET_SECONDS
    raise AssertionError("traffic does not stop")


async def on_each(processes, check):
    """Run a check as a task of each process, and return the results."""
    results = {}

    async def task(process):
        results[process] = await check(process)

    for process in processes:
        process.spawn(task, process)
    for _ in range(_PATIENCE_SECONDS):
        await trio.sleep(1)
        if len(results) == len(processes):
            return [results[process] for process in processes]
    raise AssertionError("a device no longer answers")


async def check_healed(world):
    members = [process for process in world.processes() if process.device_id in world.roles]
    agreed = next(p for p in members if world.writes(p.device)).replica.context.vector
    for process in members:
        # A reader is no source, so it may hold writes whose only other copy was given up.
        vector, name = process.replica.context.vector, process.device.name
        assert covers(vector, agreed), f"{name} did not catch up"
        assert vector == agreed or not world.writes(process.device), f"{name} kept writes to itself"
    assert all(covers(agreed, vector) for vector, _ in world.promises), "a promised write is gone"
    if not world.may_have_collected_early:
        world.journal.check_collections(agreed)
    for app in world.watchers:
        for watch in app.watches.values() if app.process.alive else ():
            watch.check_current()
    roots = await on_each(members, _check_device)
    in_step = {r for r, p in zip(roots, members, strict=True) if p.replica.context.vector == agreed}
    assert len(in_step) == 1, "equal contexts have unequal roots"


async def _check_device(process):
    world, app, vector = process.world, App(process), process.replica.context.vector
    world.journal.check_whole_and_causal(vector)
    receipts = (await workload.read_ledger(app))[0].get("receipts", {})
    missing = {name for _, name in world.promises if name and name not in receipts}
    assert not missing, f"the acknowledged writes {missing} are gone"
    existing = []
    for doc in world.docs:
        got = await app.call("get", doc=doc)
        existing += [] if got == "not_found" else [doc]
        value = exact(None if got == "not_found" else got["value"])
        expected = world.journal.value(doc, vector)
        assert value == expected, f"{doc} is\n{value}\nand not\n{expected}"
    assert [row["doc"] for row in (await app.call("list"))["docs"]] == existing
    summary = await process.space().summary()
    # The warning of a full disk stays until the next write succeeds.
    assert all("is full" in alarm for alarm in summary.alarms), f"false alarm: {summary.alarms}"
    assert summary.docs == len(existing), "`status` miscounts documents"
    _check_stored(process.replica)
    return summary.root


def _check_stored(replica):
    """Every page that is still needed is on disk, and the tree's shape owes nothing to history."""
    pages = Pages(replica.database)
    needed = pages.reachable(snapshot.root for snapshot in replica.log.snapshots())
    assert needed <= pages.hashes(), "a page that is in use was swept"
    rows = [rewrite.change(*row) for row in Tree(pages, replica.tree.root).items("")]
    rebuilt = rewrite.rewrite(Tree(pages, EMPTY), rows)
    assert rebuilt.root == replica.tree.root, "the root depends on the history"
