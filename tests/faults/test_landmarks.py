import random

import pytest

from crdtd.store import landmarks
from crdtd.store.database import Damaged, Database
from crdtd.store.landmarks import Landmark, Landmarks


def continued(rng, history, at, count):
    history = list(history)
    for _ in range(count):
        gap = at - history[-1].at if history else 0
        history.append(Landmark(1, at, gap, at, rng.getrandbits(24)))
        at += rng.randint(1, 9)
    return history, at


def holding(history):
    with (database := Database(None)).transaction():
        (table := Landmarks(database)).add(history)
    return table


def is_noticed(puller, source):
    (ours, we_hold), (theirs, they_hold) = ((holding(h), {1: at}) for h, at in (puller, source))
    offered = theirs.for_peer(they_hold, we_hold, {1: ours.latest(1, we_hold[1])})
    return bool(ours.contradicted_by(landmarks.unpack(landmarks.pack(offered)), we_hold))


def test_a_fork_shows_from_either_side_and_gaps_never_fake_one():
    for seed in range(150):
        rng = random.Random(seed)
        common = continued(rng, [], 0, rng.randint(0, 10))
        one, other = (continued(rng, *common, rng.randint(1, 10)) for _ in range(2))
        if one[1] != other[1]:  # at one counter, the heads show it
            assert is_noticed(one, other) and is_noticed(other, one), seed
        longer = continued(rng, *one, rng.randint(1, 10))
        some = [([m for m in h if rng.random() < 0.7], at) for h, at in (one, longer)]
        assert not is_noticed(*some) and not is_noticed(*reversed(some)), seed


def test_a_newcomer_gets_a_bounded_number_however_long_the_history():
    history, at = continued(random.Random(0), [], 0, 5000)
    offered = holding(history).for_peer({1: at}, {}, {})
    assert offered == history[-landmarks.FOR_NEWCOMER :]
    assert len(landmarks.pack(offered)) < 5000


def test_only_the_latest_are_kept_and_a_corrupt_one_is_damage(monkeypatch):
    monkeypatch.setattr(landmarks, "KEPT", 5)
    history, at = continued(random.Random(0), [], 0, 20)
    table = holding(history)
    assert table.within({1: at}) == history[-5:]
    table._database.all("UPDATE landmarks SET tag = tag + 1")
    with pytest.raises(Damaged):
        table.contradicted_by(history, {1: at})
