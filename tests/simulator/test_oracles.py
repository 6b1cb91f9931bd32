"""The checks themselves: they pass what is right, however odd, and still fail what is wrong."""

import pytest
import trio

from crdtd.space.writer import Client
from crdtd.sync.session import Session
from tests.simulator import checks
from tests.simulator.client import App
from tests.simulator.seams import wrap
from tests.simulator.world import Failed, World


def test_a_large_write_that_changes_nothing_is_no_transaction():
    """Its dot stays free, so a record of it would be taken for the next write."""

    async def write(process):
        for action in (lambda editor: None, lambda editor: editor.transaction.mark("maX")):
            await process.space().writer.write("one", action, Client("app"), large=True)

    async def story(world):
        world.add_device("admin").start()
        await checks.on_each(world.processes(), write)
        assert [bool(write.edits) for write in world.journal.writes] == [True]

    World(0).run(story)


async def first_sync(world, keys):
    """Return how long it takes until all is quiet."""
    source, newcomer = world.add_device("admin"), world.add_device("reader")
    for device in world.devices:
        world.spread_roster(device)
        device.start()
    value = {str(key): key for key in range(keys)}
    await checks.on_each([source.process], lambda p: App(p).call("put", doc="one", value=value))
    await trio.sleep(5)
    world.connect(source, newcomer)
    started = trio.current_time()
    await checks.until_quiet(world, lambda: None)
    assert newcomer.process.replica.tree.root == source.process.replica.tree.root
    return trio.current_time() - started


@pytest.fixture
def slow_world():
    world = World(0)
    world.knobs = {"store.rewrite._LEAF_BITS": 2, "sync.source.SLICE_BYTES": 1}
    world.window, world.latencies = 1, [0.6]
    return world


def test_a_slow_repair_is_not_endless_traffic(slow_world):
    async def story(world):
        assert await first_sync(world, 800) > 120

    slow_world.run(story)


def test_fetching_the_same_pages_again_is_endless_traffic(slow_world, monkeypatch):
    wrap(monkeypatch, Session, "lacking", lambda _, session: [*session.theirs.heads.values()])
    monkeypatch.setattr("crdtd.sync.source.Source._pages_are_cheaper", lambda *_: True)

    async def story(world):
        with trio.fail_after(120):
            await first_sync(world, 10)

    with pytest.raises(Failed, match="traffic does not stop"):
        slow_world.run(story)
