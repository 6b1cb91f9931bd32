"""What a device keeps in memory does not grow with the documents that pass through it."""

import pytest
import trio

from crdtd.lattice.slots import ORIGINS
from tests.simulator import checks
from tests.simulator.client import App
from tests.simulator.world import World


def start(world, count):
    devices = [world.add_device("admin") for _ in range(count)]
    for device in devices:
        world.spread_roster(device)
        device.start()
    return [device.process for device in devices]


async def put_documents(process, numbers, pause=0):
    for number in numbers:
        await App(process).call("put", doc=f"doc{number:04}", value={"tags": [number]})
        await trio.sleep(pause)


def test_a_peer_waits_for_a_slow_checkpoint():
    async def story(world):
        sender, receiver = start(world, 2)
        world.connect(sender.device, receiver.device)
        async with receiver.space().engine.rewriting:
            await checks.on_each([sender], lambda p: put_documents(p, range(100), 0.01))
            assert 20 <= receiver.replica.number < 30
        await checks.until_quiet(world, lambda: None)
        assert receiver.replica.context.vector == sender.replica.context.vector

    world = World(0)
    world.knobs = {"space.upkeep._MAX_UNFOLDED_ENTRIES": 20}
    world.run(story)


def test_checkpoints_leave_no_replaced_page_in_the_cache():
    async def story(world):
        [process] = start(world, 1)
        await checks.on_each([process], lambda p: put_documents(p, range(30), 2))
        pages = process.replica.pages
        assert len(process.replica.log.snapshots()) > 10
        assert pages._cache.keys() <= pages.reachable([process.replica.tree.root])

    World(0).run(story)


@pytest.mark.parametrize("history", [0, 1000], ids=["log trimmed", "log kept"])
def test_documents_too_many_to_remember_are_still_collected(history):
    async def delete_all(process):
        await put_documents(process, range(20))
        for number in range(20):
            await App(process).call("delete", doc=f"doc{number:04}")
            await trio.sleep(2)

    def uncollected(process):
        state = process.replica.state()
        return sum(bool(state.cells(doc).scan(ORIGINS)) for doc, _ in state.roots())

    async def story(world):
        ours, absent = start(world, 2)
        await checks.on_each([ours], delete_all)
        batches = ours.space().collector._collection._batches
        assert len(batches) <= 8 and sum(len(batch.docs or ()) for batch in batches) <= 3
        assert uncollected(ours) == 20
        world.connect(ours.device, absent.device)
        await checks.until_quiet(world, lambda: None)
        assert uncollected(ours) == uncollected(absent) == 0

    world = World(0)
    world.knobs = {
        "replica.collection._MAX_NAMES": 3,
        "replica.collection._MAX_BATCHES": 8,
        "space.collector._TURN_SECONDS": 1,
    }
    world.retention = {"history": history, "base_window": 0.5}
    world.run(story)
