"""Whatever numbers a member forges, the others can still write and sync."""

import io

import pytest
import trio

from crdtd.errors import Invalid, TooLarge
from crdtd.lattice import encoding
from crdtd.lattice.context import Context, Head
from crdtd.lattice.delta import Delta, Header
from crdtd.lattice.facts import MAX_COUNTER
from crdtd.lattice.objects import STAMPED, linked, replica_key
from crdtd.lattice.slots import ENTRY, GENERATION, ROOT_SECTION, TALLY, section
from crdtd.replica.state import State
from crdtd.safety import backups
from crdtd.sync import messages
from tests.past.devices import NOTHING_STORED, Device, typed
from tests.simulator import checks
from tests.simulator.client import App
from tests.simulator.fuzzing import ROGUE, Rogue
from tests.simulator.world import World

LARGEST = (1 << 14_000) - 1


def ceiling(rogue):
    return (1 << 44) + int(rogue.victim.now() * (1 << 14))


async def offer(rogue, counter, changes=1):
    """Announce a little, and then offer an empty snapshot that claims much."""
    await rogue.connect([Head(1, 1, 1, 0, ROGUE)])
    context = Context([Head(1, counter, changes, 0, ROGUE)])
    offered = messages.Offer(b"", b"", encoding.compress(context.encode()))
    accepted = await rogue.send(messages.encode(offered))
    await trio.sleep(2)
    return accepted


async def push(rogue, previous, last):
    header = Header(1, previous, 0, previous + 1, last, 1, 0, (), "", "one")
    return await rogue.send(messages.encode(messages.Deltas([Delta.build(header, {}).encoded])))


async def the_last_counter(rogue):
    assert not await offer(rogue, MAX_COUNTER)


async def the_highest_counter_allowed(rogue):
    assert await offer(rogue, counter := ceiling(rogue))
    assert rogue.victim.context.clock == counter


async def a_delta_that_climbs_on(rogue):
    assert await offer(rogue, counter := ceiling(rogue))
    await rogue.connect()
    assert not await push(rogue, counter, counter + (1 << 30))


async def the_most_changes(rogue):
    assert await offer(rogue, 5, MAX_COUNTER)
    assert await push(rogue, 5, 6) and rogue.victim.context.clock == 6


@pytest.mark.parametrize(
    "forge",
    [the_last_counter, the_highest_counter_allowed, a_delta_that_climbs_on, the_most_changes],
)
def test_writes_still_spread_after(forge):
    async def attack(victim):
        await forge(rogue := Rogue(victim, victim))
        rogue.hang_up()
        assert "version" in await App(victim).call("put", doc="two", value=["honest"])

    async def story(world):
        world.roles[ROGUE] = "writer"
        for device in [world.add_device("writer") for _ in range(2)]:
            world.spread_roster(device)
            device.start()
        victim, newcomer = world.processes()
        await checks.on_each([victim], attack)
        world.connect(*world.devices)
        await checks.until_quiet(world, lambda: None)
        [got] = await checks.on_each([newcomer], lambda p: App(p).call("get", doc="two"))
        assert got["value"] == ["honest"]

    World(0).run(story)


def test_a_backup_with_the_last_counter_is_refused():
    state = State(0, Context([Head(1, MAX_COUNTER, 1, 0, ROGUE)]), NOTHING_STORED, {})
    file = io.BytesIO(b"".join(backups.write([backups.Saved("id", "name", True, state, [])])))
    with pytest.raises(Invalid, match="counter is higher"):
        backups.read(file)


@pytest.fixture
def device():
    """It checks each of its deltas as a peer would."""
    device = Device(1)
    device.apply({"op": "ensure", "path": "/list", "value": []}, {"op": "incr", "path": "/n"})
    return device


def forge_fact(device, table, obj, key, payload):
    forger = Device(2)
    forger.pull(device)
    forger.write(lambda editor: editor.transaction.state(section(table, obj), key, payload))
    device.pull(forger)


def root_of(device):
    return linked(device.document.cells.get(ROOT_SECTION, "")[0][2])


def test_a_removal_after_the_last_generation_is_valid(device):
    forge_fact(device, GENERATION, root_of(device), "list", LARGEST)
    device.apply({"op": "remove", "path": "/list"})
    assert "list" not in typed(device.document)


def test_a_write_after_the_last_stamp_is_valid(device):
    forge_fact(device, ENTRY, root_of(device), "k", (STAMPED, LARGEST, "forged"))
    device.apply({"op": "replace", "path": "/k", "value": "honest"})
    assert "honest" in repr(typed(device.document))


def test_an_increment_that_peers_would_refuse_is_refused_here(device):
    counter = linked(device.document.claims(root_of(device), "n")[0][2])
    forge_fact(device, TALLY, counter, replica_key(1), (1 << 14_064) - 1)
    with pytest.raises(TooLarge):
        device.apply({"op": "incr", "path": "/n"})
