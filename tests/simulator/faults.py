"""What goes wrong. Each function takes the world and a device, and returns at once."""

import gc

import trio

_MAX_DEVICES = 5
_DAY = 86_400


def _some_end(world, device):
    ends = device.process.ends if device.process else []
    return [world.rng.choice(ends)] if ends else []


def partition(world, device):
    """Split the devices in two, for a while."""
    side = {device, *world.rng.sample(world.devices, 1)}
    until = trio.current_time() + world.rng.choice([1, 4, 20])
    for inside in side:
        for outside in set(world.devices) - side:
            world.apart_until[frozenset((inside, outside))] = until
    for end in world.ends():
        if (end.process.device in side) != (end.other.process.device in side):
            end.close()


def stall_one_way(world, device):
    for end in _some_end(world, device):
        end.stalled_until = trio.current_time() + world.rng.choice([0.5, 3, 10])


def cut_at_a_byte(world, device):
    for end in _some_end(world, device):
        end.cut_after = world.rng.randint(1, world.rng.choice([50, 500, 5000]))


def connect_twice(world, device):
    """Two devices that dial each other at once have two connections for a moment."""
    for end in _some_end(world, device):
        world.connect(device, end.other.process.device)


def crash(world, device):
    device.crash()


def cut_power_at_a_commit(world, device):
    if device.process:
        device.process.fuse = world.rng.randint(1, 8)


def fill_disk(world, device):
    device.disk.failure_rate = 0 if device.disk.failure_rate else world.rng.choice([0.2, 0.5, 1])


def back_up_or_restore(world, device):
    if not device.backup:
        device.backup = device.on_disk()
        return
    device.crash()
    device.disk.image, device.disk.vector = device.backup
    device.backup = None
    device.rewinds += 1
    world.release_promises()


def clone_disk(world, device):
    """Start a second machine from a copy, under the same identity or after a reset."""
    if len(world.devices) < _MAX_DEVICES and device.id in world.roles:
        twin = device.id if world.rng.random() < 0.5 else None
        copy = world.add_device(world.roles[device.id], twin)
        copy.disk.image, copy.disk.vector = device.on_disk()
        world.seen["cloned disks"] += 1


def jump_clock(world, device):
    """Jumping forwards also ages the log, which is then trimmed."""
    device.clock_offset += world.rng.choice([-0.7 * _DAY, -3, 5, 100, 2.3 * _DAY, 40 * _DAY])


def resume_from_suspend(world, device):
    if device.process:
        device.process.space().renew_replica()


def join(world, device):
    if len(world.devices) < _MAX_DEVICES:
        world.add_device(world.rng.choice(["writer", "writer", "reader"]))
        world.spread_roster(world.devices[0])  # the inviter knows at once


def revoke(world, device):
    if world.roles.get(device.id) in ("writer", "reader"):
        del world.roles[device.id]
        world.release_promises()


def freeze_watcher(world, device):
    if world.watchers:
        world.rng.choice(world.watchers).frozen_until = trio.current_time() + world.rng.random() * 5


def probe(world, device):
    for end in _some_end(world, device):
        end.channel.probe()


def free_memory(world, device):
    gc.collect()


FAULTS = {
    partition: 4,
    stall_one_way: 3,
    cut_at_a_byte: 3,
    connect_twice: 1,
    crash: 1,
    cut_power_at_a_commit: 3,
    fill_disk: 2,
    back_up_or_restore: 2,
    clone_disk: 1,
    jump_clock: 2,
    resume_from_suspend: 1,
    join: 1,
    revoke: 0.5,
    freeze_watcher: 2,
    probe: 1,
    free_memory: 1,
}
