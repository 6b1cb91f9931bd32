import random
import signal
import threading
import time

import pytest

from tests.faults.load import Ledger
from tests.faults.stores import alarms, everything, keys, store_of, wrecks_of


def kill_under_load(cluster, pair, rng, doc):
    """Both write. One dies at a random moment: writing, folding the log, sending or receiving."""
    ledgers = [Ledger(daemon, f"{doc} of {daemon.name}") for daemon in pair]
    victim, over = rng.choice(pair), threading.Event()
    writers = [
        threading.Thread(target=ledger.write, args=(random.Random(rng.random()), over.is_set))
        for ledger in ledgers
    ]
    for writer in writers:
        writer.start()
    time.sleep(rng.uniform(0.02, 0.4))
    victim.stop(signal.SIGKILL)
    over.set()
    for writer in writers:
        writer.join()
    cluster.partition([victim])  # so that it cannot borrow from its peer what it lost
    victim.start()
    for ledger in ledgers:
        ledger.check()
    cluster.heal()
    return ledgers


def assert_sound(daemon):
    assert daemon.call("verify")["intact"] and not alarms(daemon) and not wrecks_of(daemon)
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize(
    ("seed", "kills"),
    [(0, 3), *(pytest.param(s, 25, marks=pytest.mark.soak) for s in range(1, 17))],
)
def test_sigkill_under_load(cluster, pair, seed, kills):
    rng, ledgers = random.Random(seed), []
    for number in range(kills):
        ledgers += kill_under_load(cluster, pair, rng, f"round {number}")
    cluster.settle()
    for daemon in pair:
        assert_sound(daemon)
        for ledger in ledgers:
            ledger.check(daemon)
    print("acknowledged:", acknowledged := sum(len(ledger.acknowledged) for ledger in ledgers))
    assert acknowledged


@pytest.mark.parametrize(
    ("seed", "kills"), [(0, 2), *(pytest.param(s, 25, marks=pytest.mark.soak) for s in range(1, 5))]
)
def test_sigkill_during_first_sync(cluster, pair, seed, kills):
    rng, (source, newcomer) = random.Random(seed), pair
    large = {key: rng.randbytes(100).hex() for key in keys(20_000)}  # 2 MB on the wire
    expected = {"large": large, "other": keys(6000)}
    newcomer.stop()
    empty = store_of(newcomer).read_bytes()
    for doc, value in expected.items():
        source.call("put", doc=doc, value=value)
    cut_short = 0
    for _ in range(kills):
        newcomer.stop()
        store_of(newcomer).write_bytes(empty)
        watching = newcomer.start().client(reconnect=0)
        moment = rng.uniform(0, 2e6)
        while not any(peer["bytes_received"] > moment for peer in watching.status()["peers"]):
            pass
        victim = rng.choice([source, newcomer, newcomer])
        victim.kill()
        cluster.partition([victim])
        victim.start()
        found = everything(newcomer)
        assert found in ({}, expected)
        cut_short += not found
        cluster.heal()
        cluster.settle()
    print("cut short:", cut_short)
    for daemon in pair:
        assert everything(daemon) == expected
        assert_sound(daemon)
