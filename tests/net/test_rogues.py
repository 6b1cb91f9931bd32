"""Peers that break the rules change nothing on an honest daemon, and learn nothing from it."""

import json
import random
import socket
from contextlib import ExitStack

import msgspec
import pytest

from crdtd.errors import Invalid
from crdtd.net import messages
from crdtd.net.listener import MAX_STRANGERS
from crdtd.sync import messages as sync
from crdtd.sync import stability
from crdtd.testing import eventually
from crdtd.trust.entries import Grant, sign
from crdtd.trust.identity import Identity
from tests.net.observing import alarms, arrives, findings, read, sees, spaces, states, write
from tests.net.rogue import Rogue, identity_of, roster_of


def entries(roster):
    return messages.Entries(roster.space, list(roster.entries.values()))


def forged_deltas(cluster):
    """A valid change, as a writer's daemon sends it. Any writer may relay it; nobody else may."""
    author, witness = cluster.paired(2)
    witness.stop()
    roster = roster_of(author)
    with Rogue(author, witness) as rogue:
        rogue.join(roster)
        rogue.send(messages.Ping())
        rogue.until(messages.Pong)
        write(author, "forged")
        return rogue.until_data(sync.Deltas)


def test_only_a_writers_data_is_taken(cluster, daemon):
    deltas = sync.encode(forged_deltas(cluster))
    devices = {role: cluster.start(role) for role in ("reader", "revoked", "writer")}
    for role, device in devices.items():
        daemon.pair(device, role="reader" if role == "reader" else "writer")
        device.stop()
    daemon.call("revoke", device="revoked")

    for role, device in devices.items():
        with Rogue(daemon, device) as rogue:
            rogue.join(roster_of(device))
            rogue.send_frames(1, [deltas])
            rogue.send(messages.Ping())
            rogue.until(messages.Pong)
        assert read(daemon) == ({"forged": True} if role == "writer" else {}), role


def test_a_writer_cannot_grant(strangers):
    a, writer = strangers
    a.pair(writer, role="writer")
    writer.stop()
    roster, friend = roster_of(writer), Identity.generate()
    grant = Grant(roster.members[writer.id].grant_id, friend.certificate, "friend", "writer", b"")
    with Rogue(a, writer) as rogue:
        rogue.hello()
        rogue.send(messages.Entries(roster.space, [sign(identity_of(writer), grant)]))
        rogue.until_cut_off()
    assert roster_of(a).hash == roster.hash


def test_a_revoked_admin_cannot_return_strike_back_or_send_a_puppet(cluster, pair):
    a, thief = pair
    thief.stop()
    a.call("revoke", device="b")
    write(a, "secret")
    a.restart()
    before, key = roster_of(a).hash, identity_of(thief)
    puppet = Identity.generate()
    forged = roster_of(thief).granting(key, key.certificate, "b", "admin")
    forged = forged.granting(key, puppet.certificate, "puppet", "admin").revoking(key, a.id)

    with Rogue(a, thief) as rogue:
        rogue.hello()
        rogue.send(entries(forged), messages.Offer(forged.space, forged.hash, 1))
        rogue.send_frames(1, [b"data"])
        rogue.until_cut_off()
        assert rogue.data == []
        assert not any(isinstance(message, messages.Offer) for message in rogue.heard)
    with Rogue(a) as guest:
        guest.send(messages.Knock(1, puppet.device, []), messages.Chains([entries(forged)]))
        guest.until_cut_off()
    assert (roster_of(a).hash, spaces(a), states(a)) == (before, {"personal": "admin"}, {})


def test_a_member_learns_nothing_of_other_spaces(pair):
    a, b = pair
    b.stop()
    hidden = a.call("space.create", name="hidden")["id"]
    with Rogue(a, b) as rogue:
        rogue.hello()
        rogue.send(
            *(messages.Offer(space, b"", 1) for space in (hidden, "0" * 40)), messages.Ping()
        )
        rogue.until(messages.Pong)
    assert [(type(message).__name__, message.space) for message in rogue.heard[1:-1]] == [
        ("Offer", roster_of(a).space),
        ("Decline", hidden),
        ("Decline", "0" * 40),
    ]


def test_a_stranger_gets_nothing(strangers):
    a, stranger = strangers
    write(a, "secret")
    roster = roster_of(a)
    for posing_as in (stranger, None):
        with Rogue(a, posing_as) as rogue:
            rogue.hello()
            rogue.send(messages.Offer(roster.space, roster.hash, 1))
            rogue.until_cut_off()
            assert rogue.heard == rogue.data == []
    with Rogue(a) as guest:
        guest.send(messages.Knock(1, stranger.id, [bytes(16)]))
        assert guest.until(messages.Chains).chains == []


def test_noise_closes_only_its_own_connection(pair):
    a, b = pair
    b.stop()
    write(a, "x")
    roster, rng = roster_of(a), random.Random(0)
    for attempt in range(12):
        with socket.create_connection(("127.0.0.1", a.port)) as plain:
            plain.sendall(rng.randbytes(200))
        with Rogue(a, b) as rogue:
            rogue.hello()
            rogue.send(messages.Offer(roster.space, roster.hash, 1))
            rogue.send_frames(attempt % 2, [rng.randbytes(rng.randrange(100))])
            rogue.until_cut_off()
    b.start()
    arrives(b, "x")
    assert read(a) == {"x": True}


def test_a_noisy_stranger_starves_neither_members_nor_joiners(cluster, pair):
    a, b = pair
    b.stop()
    c, asking = cluster.start("c"), messages.Pair(1, 0, Identity.generate().certificate)

    def refusal():
        with Rogue(a, source="127.0.0.2") as guest:
            guest.send(asking)
            return guest.until(messages.Refuse).reason

    assert refusal() == "unknown"
    eventually(lambda: refusal() == "busy", "the stranger to be barred")
    with ExitStack() as stack, Rogue(a) as patient:
        idlers = [
            stack.enter_context(
                socket.create_connection(("127.0.0.1", a.port), 60, ("127.0.0.2", 0))
            )
            for _ in range(MAX_STRANGERS + 20)
        ]
        assert idlers[0].recv(1) == b""
        patient.send(asking)
        assert patient.until(messages.Refuse).reason == "unknown"
        b.start()
        a.pair(c)
        sees(a, b="synced", c="synced")


def test_another_protocol_a_wrong_clock_and_a_hostile_name_are_reported(pair):
    a, b = pair
    b.stop()
    with Rogue(a, b) as rogue:
        rogue.hello(protocol=2)
        rogue.until_cut_off()
    assert "protocol" in findings(a)

    roster = roster_of(a)
    with Rogue(a, b) as rogue:
        rogue.hello(clock=0, name="b\n\x1b[2Jforged line")
        rogue.send(messages.Offer(roster.space, roster.hash, 1))
        eventually(lambda: "clock_skew" in findings(a), "a warning")
        shown = a.cli("doctor", check=False).stdout + a.cli("space", "list").stdout + a.log
    assert "forged line" in shown
    assert "\x1b" not in shown


def test_a_reader_cannot_speak_for_an_absent_writer(cluster):
    """Its forged report would have deletions collected that the writer has yet to hear of."""
    a, away = cluster.paired(["a", "away"], history="0s", base_window="0s")
    reader = cluster.start("reader")
    a.pair(reader, role="reader")
    away.stop()
    reader.stop()
    write(a, "x")
    a.call("delete", doc="doc")
    eventually(lambda: "kept until away is back" in a.cli("status").stdout, "status to name it")

    roster = roster_of(a)
    with Rogue(a, reader) as rogue:
        rogue.join(roster)
        vector = {head.replica: head.counter for head in rogue.until_data(sync.Progress).heads}
        report = stability.Report(roster.hash, vector, vector).encode()
        forged = sync.Notice(away.id, stability.TOPIC, [reader.id], report)
        rogue.send_frames(1, [sync.encode(forged)])
        rogue.send(messages.Ping())
        assert rogue.until(messages.Pong)
        assert a.call("status")["spaces"][0]["holding_collection"] == ["away"]


def test_a_revoked_device_raises_no_alarm(pair):
    a, thief = pair
    thief.stop()
    a.call("revoke", device="b")
    with Rogue(a, thief) as rogue:
        rogue.hello()
        rogue.send(messages.Cloned(True), messages.Ping())
        assert rogue.until(messages.Pong)
        assert not alarms(a)


def test_a_revoked_admin_cannot_strike_back_through_an_invitation(pair):
    a, thief = pair
    thief.stop()
    a.call("revoke", device="b")
    before, saved = roster_of(a).hash, json.loads((thief.home / "spaces.json").read_text())
    forged = roster_of(thief).revoking(identity_of(thief), Identity.generate().device)
    saved["spaces"][0]["roster"] = msgspec.to_builtins(list(forged.entries.values()))
    (thief.home / "spaces.json").write_text(json.dumps(saved))
    thief.block([a])  # or it would be told, and invite nobody
    thief.start()
    with pytest.raises(Invalid, match="no longer a member"):
        thief.pair(a)
    assert roster_of(a).hash == before


def test_a_farewell_is_acknowledged_also_when_it_is_no_news(pair):
    a, b = pair
    b.stop()
    farewell = entries(roster_of(b).leaving(identity_of(b)))
    for _ in range(2):  # the first receipt is lost
        with Rogue(a, b) as rogue:
            rogue.hello()
            rogue.send(farewell)
            assert rogue.until(messages.Decline)
