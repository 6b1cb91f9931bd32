"""A member that sends spoilt copies of real deltas, pages and messages to a simulated device."""

from hashlib import sha256

import trio

from crdtd.lattice import encoding
from crdtd.lattice.context import Context, Head
from crdtd.store.page import Page
from crdtd.sync import PeerError, messages
from tests.simulator import checks, workload
from tests.simulator.client import App
from tests.simulator.mutation import Mutator, replaced
from tests.simulator.world import World

_PREVIOUS_DIGEST = (0, 2)
_CHILDREN = 5
ROGUE = "rogue"


def fuzz(attack, seed, verbose=False):
    """Run one seed of an attack, and return its world."""
    world = World(seed, verbose)
    world.docs = ["one", "one", "two"]
    world.knobs = {"store.rewrite._LEAF_BITS": 4, "store.rewrite._BRANCH_BITS": 2}
    world.run(lambda _: _story(world, attack), f"{seed} --fuzz {attack}")
    return world


async def _story(world, attack):
    world.roles[ROGUE] = "writer"
    devices = [world.add_device("writer") for _ in range(4)]
    for device in devices:
        world.spread_roster(device)
        device.start()
    source, victim, neighbour, newcomer = (device.process for device in devices)
    await checks.on_each([source], _write_a_history)
    world.connect(victim.device, neighbour.device)
    await checks.on_each([victim, neighbour], _watch_everything)
    await checks.on_each([victim], lambda _: ATTACKS[attack](Rogue(source, victim)))
    # Whatever got in must be usable, and reach a neighbour as it came and a newcomer as pages.
    await checks.on_each([victim], _use_everything)
    await checks.until_quiet(world, lambda: None)
    world.connect(victim.device, newcomer.device)
    await checks.until_quiet(world, lambda: None)
    await checks.on_each([victim, neighbour, newcomer], _read_everything)
    # Not the roots: checking where a peer cut its pages would slow every first sync.
    ours, *theirs = ([*p.replica.tree.items("")] for p in (victim, neighbour, newcomer))
    assert theirs == [ours, ours], "what was accepted was not passed on"


async def _write_a_history(process):
    for _ in range(10):
        await workload.write_anything(process)
    await process.space().upkeep.checkpoint()


class _Listener(App):
    """The journal knows nothing of forged writes, so it only makes the daemon notify."""

    def changed(self, change):
        self.world.seen["notifications"] += 1


async def _watch_everything(process):
    await _Listener(process).call("watch", prefix="")


async def _read_everything(process):
    app = App(process)
    await app.call("conflicts")
    for row in (await app.call("list", path=""))["docs"]:
        await app.call("get", doc=row["doc"], types=True)
    assert not (await process.space().summary()).alarms


async def _use_everything(process):
    await _read_everything(process)
    for _ in range(3):
        await workload.write_anything(process)


class Rogue:
    def __init__(self, source, victim):
        self.world, self.rng = victim.world, victim.world.rng
        self.source, self.victim = source.replica, victim.replica
        self.space = victim.space()
        self.mutator = Mutator(self.rng)
        self.channel = None
        self.deltas = [entry.delta for entry in self.source.log.entries(0, self.source.number)]
        for delta in self.deltas:
            self.mutator.learn(encoding.decode_unchecked(delta))

    async def connect(self, heads=()):
        self.hang_up()
        self.channel = self.space.attach(ROGUE, lambda: None)
        await self.channel.receive([messages.encode(messages.Progress(list(map(tuple, heads))))])

    def hang_up(self):
        if self.channel:
            self.channel.close()

    def replies(self):
        batches = iter(self.channel.outgoing, [])
        return [messages.decode(data) for batch in batches for data in batch]

    def _stored(self):
        return self.victim.number, self.victim.log.last_number(), self.victim.context.encode()

    async def send(self, data):
        """Return whether it was accepted. If not, it must leave no trace."""
        before = self._stored()
        self.world.note(None, f"sends {data!r}")
        try:
            await self.channel.receive([data])
        except PeerError:
            await trio.sleep(0.9)  # a connection takes a moment to close
            assert self._stored() == before, "a refused message changed the state"
            self.world.seen["refused"] += 1
            return False
        self.world.seen["accepted"] += 1
        return True


async def _spoil_deltas(rogue):
    for data in rogue.deltas:
        delta, number = encoding.decode_unchecked(data), rogue.victim.number
        if head := rogue.victim.context.heads.get(delta[0][0]):
            data = encoding.encode(replaced(delta, _PREVIOUS_DIGEST, head.digest))
        spoilt = [rogue.mutator.encoded(data) for _ in range(rogue.rng.choice([0, 6]))]
        for attempt in (*spoilt, data):
            if rogue.victim.number == number:
                await rogue.connect()
                await rogue.send(messages.encode(messages.Deltas([attempt])))
    rogue.hang_up()


def _forge_tree(rogue, digest, pages):
    """Spoil one page, and give those above it the hashes that vouch for it."""
    fields = encoding.decode_unchecked(encoding.decompress(pages[digest]))
    if fields[0] and rogue.rng.random() < 0.9:
        index = rogue.rng.randrange(len(fields[_CHILDREN]))
        fields = replaced(
            fields, (_CHILDREN, index), _forge_tree(rogue, fields[_CHILDREN][index], pages)
        )
    else:
        fields = rogue.mutator.value(fields)
    plain = encoding.encode(fields)
    pages[digest := sha256(plain).digest()] = encoding.compress(plain)
    return digest


async def _spoil_pages(rogue):
    snapshot, stored = rogue.source.snapshot, rogue.source.pages
    pages = {digest: stored.checked(digest) for digest in stored.reachable([snapshot.root])}
    if rogue.rng.random() < 0.5:  # then the forged tree is joined, and not just adopted
        await App(rogue.victim.process).call("put", doc="one", value={"a": [1], "b": {}})
    # A context that is too small lets the same dots arrive again, in the deltas below.
    context = snapshot.context() if rogue.rng.random() < 0.8 else Context()
    for attempt in range(1, 15) if snapshot.root else ():
        context.advance(Head(1, attempt, attempt, 0, ROGUE))  # so that each offer is news
        await rogue.connect(context.heads.values())
        root, packed = _forge_tree(rogue, snapshot.root, pages), encoding.compress(context.encode())
        await _serve(rogue, messages.Offer(root, pages[root], packed), pages)
        await _read_everything(rogue.victim.process)
    await rogue.connect()
    await rogue.send(messages.encode(messages.Deltas(rogue.deltas)))
    rogue.hang_up()


async def _serve(rogue, offer, pages):
    queue = [offer]
    while queue and await rogue.send(messages.encode(queue.pop(0))):
        for reply in rogue.replies():
            for digest, bits in reply.children if isinstance(reply, messages.Want) else ():
                children = Page.decode(digest, pages[digest]).values[0]
                wanted = [child for index, child in enumerate(children) if bits >> index & 1]
                queue.append(messages.PageData([pages.get(child, b"") for child in wanted]))
    await trio.sleep(2)


def _every_message(rogue):
    snapshot, ours = rogue.source.snapshot, rogue.victim.tree.root
    page = rogue.source.pages.checked(snapshot.root) if snapshot.root else b""
    honest = [reply for reply in rogue.replies() if isinstance(reply, messages.Notice)]
    return [
        messages.Progress(list(map(tuple, snapshot.context().heads.values()))),
        messages.Pull(False),
        messages.Deltas(rogue.deltas[:1]),
        messages.Done(),
        messages.Offer(snapshot.root, page, snapshot.packed_context),
        messages.Want([(ours, 1)]),
        messages.PageData([page]),
        messages.Probe(rogue.victim.context.fingerprint(), ours),
        messages.Ask(1),
        messages.Answer(1),
        messages.Neighbours(["d1"]),
        *(messages.Notice(ROGUE, notice.topic, [], notice.body) for notice in honest),
    ]


async def _spoil_messages(rogue):
    await App(rogue.victim.process).call("put", doc="two", value={str(n): n for n in range(50)})
    await App(rogue.victim.process).call("presence", doc="two", value={"cursor": 1})
    await trio.sleep(5)
    await rogue.connect()
    samples = [messages.encode(message) for message in _every_message(rogue)]
    for _ in range(100):
        data = rogue.rng.choice(samples)
        if await rogue.send(rogue.mutator.encoded(data) if rogue.rng.random() < 0.7 else data):
            rogue.replies()
        else:
            await rogue.connect()
    rogue.hang_up()


ATTACKS = {"deltas": _spoil_deltas, "pages": _spoil_pages, "messages": _spoil_messages}
