"""One seed's story: a random cluster, random work and faults, healing, and the checks."""

from itertools import combinations

import trio

from tests.simulator import checks, seams, workload
from tests.simulator.faults import FAULTS
from tests.simulator.world import World

SHORT_SEEDS = 200
"""The first seeds tell short stories, so that every test run can afford them all."""
_PAUSES = [0, 0.001, 0.02, 0.2, 0.2, 1.5]


def simulate(seed, verbose=False):
    """Run one seed and return its world, or raise `Failed`."""
    world = World(seed, verbose)
    rng = world.rng
    world.knobs = seams.random_knobs(rng)
    world.window = rng.choice([1, 2000, 1 << 20])
    world.latencies = rng.choice([[0.001], [0.001, 0.05], [0.001, 0.05, 0.6]])
    if rng.random() < 0.6:
        world.retention = {"history": rng.choice([0, 5]), "base_window": rng.choice([0.5, 0.5, 4])}
    world.run(_story, replay=str(seed))
    return world


def _pick(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


async def _story(world):
    rng = world.rng
    world.note(None, f"{world.knobs} {world.retention}")
    others = rng.choices(["writer", "writer", "reader"], k=rng.randrange(3))
    for role in ["admin", "admin", *others]:
        world.add_device(role)
    # Leaving out whole kinds of fault finds what the others would mask.
    faults = {fault: weight for fault, weight in FAULTS.items() if rng.random() < 0.6}
    is_star = rng.random() < 0.25
    _recover(world, 1, is_star)
    for _ in range(rng.choice([25, 50, 80]) // (3 if world.seed < SHORT_SEEDS else 1)):
        device = rng.choice(world.devices)
        if faults and rng.random() < 0.3:
            fault = _pick(rng, faults)
            world.note(device, fault.__name__)
            fault(world, device)
        elif device.process:
            device.process.spawn(_pick(rng, workload.ACTIVITIES), device.process)
        await trio.sleep(rng.choice(_PAUSES))
        _recover(world, 0.25, is_star)
    await _heal(world, is_star)


def _recover(world, chance, is_star):
    """Let some devices restart, hear of the roster and dial. In a star, the first one relays."""
    for device in world.devices:
        if device.roles != world.roles and world.rng.random() < chance:
            world.spread_roster(device)
        if not device.process and world.rng.random() < chance:
            device.start()
            _retry_unanswered(world, device)
    connected = {(e.process.device, e.other.process.device) for e in world.ends() if e.other.open}
    for pair in combinations(world.devices, 2):
        is_wanted = not is_star or pair[0] is world.devices[0] or pair[1].id == "d0"
        if is_wanted and pair not in connected and world.rng.random() < chance:
            world.connect(*pair)


def _retry_unanswered(world, device):
    for client, (asked, rewinds, writes) in world.unanswered.items():
        if asked is device and rewinds == device.rewinds:
            device.process.spawn(workload.send_ledger_writes, device.process, client, writes)


async def _heal(world, is_star):
    world.note(None, "heals")
    world.apart_until.clear()
    for device in world.devices:
        device.disk.failure_rate = 0
    for process in world.processes():
        process.fuse = 0
    for end in world.ends():
        if end.cut_after < 1 << 30:
            end.close()
    await checks.until_quiet(world, lambda: _recover(world, 1, is_star))
    for end in world.ends():
        end.channel.probe()
    await checks.until_quiet(world, lambda: None)
    await checks.check_healed(world)
    # What is only in memory does not count, so one device goes through it all again.
    world.rng.choice(world.devices).crash()
    await checks.until_quiet(world, lambda: _recover(world, 1, is_star))
    await checks.check_healed(world)
