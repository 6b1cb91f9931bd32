"""What the apps do. Each function is one task on a running device."""

import trio

from crdtd.document import reading
from crdtd.lattice.facts import covers
from tests import histories
from tests.simulator import ledger
from tests.simulator.client import App

_THINKING_SECONDS = [0, 0, 0.01, 0.5, 3]
_FAIR_REFUSALS = ("storage", "stale_base", "read_only")


async def read_ledger(app):
    """Return the ledger's value, conflicts and version, after checking them."""
    while True:
        listed, got, again = await app.pipeline(
            *[(method, {"doc": ledger.DOC}) for method in ("conflicts", "get", "conflicts")]
        )
        if listed == again:
            value = {} if got == "not_found" else got["value"]
            app.world.check_ledger(value, listed["conflicts"])
            return value, listed["conflicts"], listed["version"]


async def write_ledger(process):
    world, app = process.world, App(process)
    value, conflicts, base = await read_ledger(app)
    plans = world.ledger.plan(value, conflicts, world.rng.choice([1, 1, 3]))
    await trio.sleep(world.rng.choice(_THINKING_SECONDS))
    common = {"doc": ledger.DOC, "base": base, "parents": True}
    writes = [(name, common | {"ops": ops, "seq": seq}) for seq, (name, ops) in enumerate(plans, 1)]
    world.unanswered[app.token] = process.device, process.device.rewinds, writes
    await send_ledger_writes(process, app.token, writes)


async def send_ledger_writes(process, client, writes):
    """After a crash this runs again, and each write must still count once."""
    world, app = process.world, App(process)
    await app.call("hello", client=client)
    results = await app.pipeline(*[("apply", params) for _, params in writes])
    # Some replies die with their app, which then repeats the writes after the next crash.
    if any(isinstance(result, str) for result in results) or world.rng.random() < 0.8:
        del world.unanswered[client]
    for index, ((name, _), result) in enumerate(zip(writes, results, strict=True)):
        if isinstance(result, str):
            follows_refusal = index and isinstance(results[index - 1], str)
            assert result in _FAIR_REFUSALS or follows_refusal, f"{name} was refused as {result}"
        else:
            world.promise(process, process.vector_at(result["version"]), name)
            world.seen["acknowledged writes"] += 1


def _random_write(rng, doc, typed, base):
    params, roll = {"doc": doc} | ({"base": base} if base else {}), rng.random()
    if roll < 0.03:
        return "delete", params
    if roll < 0.12:
        return "put", params | {"value": histories.mutated(rng, reading.plain(typed))}
    ops = [histories.random_operation(rng, typed) for _ in range(rng.choice([1, 1, 2]))]
    return "apply", params | {"ops": ops}


def _typed_value(process, doc):
    process.space().engine.flush()
    document = process.replica.document(doc)
    return reading.get(document, (), typed=True) if reading.exists(document) else {}


async def write_anything(process):
    """Every type and operation, on a base that is missing, fresh or stale, alone or pipelined."""
    world, app, rng = process.world, App(process), process.world.rng
    doc, typed = rng.choice(world.docs[1:]), None
    for _ in range(rng.randint(1, 3)):
        if typed is None or rng.random() < 0.5:
            typed = _typed_value(process, doc)
            base = rng.choice([None, process.replica.versions.name(process.replica.number)])
        await trio.sleep(rng.choice(_THINKING_SECONDS))
        requests = [_random_write(rng, doc, typed, base) for _ in range(rng.choice([1, 1, 3]))]
        for result in await app.pipeline(*requests):
            if not isinstance(result, str):
                world.promise(process, process.vector_at(result["version"]))
                world.seen["acknowledged writes"] += 1


async def settle_conflict(process):
    app, rng = App(process), process.world.rng
    doc = rng.choice(process.world.docs[1:])
    if conflicts := (await app.call("conflicts", doc=doc))["conflicts"]:
        conflict = rng.choice(conflicts)
        keep = rng.choice(conflict["values"])["id"]
        resolve = {"op": "resolve", "path": conflict["path"], "keep": keep}
        await app.call("apply", doc=doc, ops=[resolve])


async def read_the_past(process):
    world, app = process.world, App(process)
    process.space().engine.flush()
    number = world.rng.choice([n for n in process.vectors if n <= process.replica.durable])
    doc, vector = world.rng.choice(world.docs), process.vectors[number]
    got = await app.call("get", doc=doc, at=process.replica.versions.name(number))
    if got != "stale_base":
        assert got == "not_found" or "value" in got, f"an earlier version gave the error {got}"
        value = histories.exact(None if got == "not_found" else got["value"])
        assert value == world.journal.value(doc, vector), f"{doc} reads wrongly at {number}"


async def watch(process):
    world, app = process.world, App(process)
    target = world.rng.choice([{"prefix": ""}, *({"doc": doc} for doc in world.docs)])
    path = world.rng.choice(["", "", "", "/a", "/list"])
    await app.watch(**target, path=path, format=world.rng.choice(["splice", "rfc6902"]))
    world.watchers.append(app)


async def wait_for_a_peer(process):
    """Once `wait` returns, another disk holds all that this one held at the call."""
    process.space().engine.flush()
    world, ours = process.world, process.durable_vector
    with trio.move_on_after(5):
        await process.space().wait(1)
        others = [device for device in world.devices if device is not process.device]
        copied = any(covers(device.on_disk()[1], ours) for device in others)
        assert copied or world.rewinds, "`wait` returned with no other copy on disk"


async def ask_status(process):
    await process.space().summary()


ACTIVITIES = {
    write_ledger: 10,
    write_anything: 8,
    settle_conflict: 1,
    read_the_past: 1,
    watch: 2,
    wait_for_a_peer: 0.5,
    ask_status: 1,
}
