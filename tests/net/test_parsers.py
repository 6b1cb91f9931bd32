"""Whatever bytes arrive, a parser returns a value or raises Rejected."""

import random
import typing
from contextlib import suppress

import pytest

from crdtd.errors import Invalid
from crdtd.net import frames, messages
from crdtd.net.addresses import Address
from crdtd.trust.encoding import Rejected, decode, encode
from crdtd.trust.entries import Entry
from crdtd.trust.identity import Identity, public_key
from crdtd.trust.roster import Roster

ADMIN, OTHER = Identity.generate(), Identity.generate()
FOUNDED = Roster.found(ADMIN, "a")
ROSTER = FOUNDED.granting(ADMIN, OTHER.certificate, "b", "admin").revoking(ADMIN, OTHER.device)
ANY_MESSAGE = typing.Union[*messages.Message.__subclasses__()]
SAMPLES = [
    messages.Hello(1, "name", 7464, 1_800_000_000, bytes(8)),
    messages.Offer(ROSTER.space, ROSTER.hash, 1),
    messages.Entries(ROSTER.space, list(ROSTER.entries.values())),
    messages.Chains([messages.Entries(ROSTER.space, ROSTER.chain(ADMIN.device))]),
    messages.Knock(1, ADMIN.device, [bytes(16)] * 8),
    messages.Pair(1, 7, OTHER.certificate),
    messages.Terms(bytes(32), ROSTER.space, "personal", "admin"),
    messages.Welcome({ADMIN.device: ("192.0.2.1", 7464)}),
]
ROUNDS = [2_000, pytest.param(200_000, marks=pytest.mark.soak)]


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 8])] = rng.randbytes(rng.choice([0, 1, 1, 1, 4]))
    return bytes(data)


@pytest.mark.parametrize("message", SAMPLES, ids=lambda message: type(message).__name__)
def test_a_message_survives_its_encoding(message):
    assert decode(encode(message), ANY_MESSAGE) == message


@pytest.mark.parametrize("rounds", ROUNDS)
def test_damaged_messages_are_rejected_or_well_typed(rounds):
    rng = random.Random(1)
    for _ in range(rounds):
        with suppress(Rejected):
            message = decode(mutated(rng, encode(rng.choice(SAMPLES))), ANY_MESSAGE)
            assert decode(encode(message), ANY_MESSAGE) == message


@pytest.mark.parametrize("rounds", ROUNDS)
def test_damaged_entries_never_enter_a_roster(rounds):
    rng = random.Random(2)
    for _ in range(rounds):
        entry = rng.choice(list(ROSTER.entries.values()))
        with suppress(Rejected):
            merged = FOUNDED.merged([Entry(mutated(rng, entry.body), entry.signature)])
            assert merged.entries.keys() <= ROSTER.entries.keys()


@pytest.mark.filterwarnings("ignore")  # the X.509 parser comments on odd serial numbers
@pytest.mark.parametrize("rounds", ROUNDS)
def test_damaged_certificates_are_rejected_or_hold_a_key(rounds):
    rng = random.Random(3)
    for _ in range(rounds):
        with suppress(Rejected):
            assert len(public_key(mutated(rng, OTHER.certificate)).public_bytes_raw()) == 32


@pytest.mark.parametrize(
    "data",
    [b"\x81" * 100_000, b"\x9b" + b"\xff" * 8, b"\xd8\x23\x61a", b"\xa1\x80\x00", b"\xa1\x01\x02"],
    ids=["deep", "huge", "tag", "list key", "integer key"],
)
def test_cbor_tricks_are_rejected(data):
    with pytest.raises(Rejected):
        decode(data, ANY_MESSAGE)


@pytest.mark.parametrize("seed", range(20))
def test_frames_come_out_whole_wherever_the_stream_is_cut(seed):
    rng = random.Random(seed)
    sent = [(rng.randrange(3), rng.randbytes(rng.randrange(50))) for _ in range(100)]
    stream = b"".join(part for channel, data in sent for part in frames.pack(channel, [data]))
    reader, received = frames.FrameReader(), []
    while stream:
        cut = rng.randrange(1, 200)
        reader.feed(stream[:cut])
        stream = stream[cut:]
        while taken := reader.take(lambda _: frames.GUEST_LIMIT):
            assert taken[0] != frames.CONTROL or len(taken[1]) == 1
            received += [(taken[0], payload) for payload in taken[1]]
    assert received == sent


def test_a_frame_past_the_limit_is_rejected_at_its_header():
    reader = frames.FrameReader()
    reader.feed(frames.pack(0, [bytes(frames.GUEST_LIMIT + 1)])[0])
    with pytest.raises(Rejected, match="too large"):
        reader.take(lambda _: frames.GUEST_LIMIT)


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("nas:80", "nas", 80),
        ("nas", "nas", 7464),
        ("[fe80::1%eth0]:80", "fe80::1%eth0", 80),
        ("2001:db8::1", "2001:db8::1", 7464),
    ],
)
def test_addresses(text, host, port):
    assert Address.parse(text) == (host, port) == Address.parse(str(Address(host, port)))


@pytest.mark.parametrize("text", ["nas:", "nas:65536", "nas:-1", "nas:²"])
def test_bad_ports(text):
    with pytest.raises(Invalid, match="HOST:PORT"):
        Address.parse(text)
