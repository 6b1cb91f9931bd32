import random
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from crdtd.trust.encoding import Rejected
from crdtd.trust.entries import ROLES, Departure, Entry, Grant, Revocation, sign
from crdtd.trust.identity import Identity
from crdtd.trust.roster import Roster

A, B, C, D, E = DEVICES = [Identity.generate() for _ in range(5)]


def grant(roster, admin, device, role="admin"):
    return roster.granting(admin, device.certificate, "name", role)


def union(first, *others):
    return first.merged(entry for other in others for entry in other.entries.values())


def members(roster):
    return {device for device in DEVICES if roster.role(device.device)}


@pytest.fixture
def team():
    """A and B are admins, and C is a writer."""
    return grant(grant(Roster.found(A, "a"), A, B), A, C, "writer")


def test_the_strongest_grant_gives_the_role(team):
    promoted = grant(grant(team, B, C, "admin"), A, C, "reader")
    assert (team.role(C.device), promoted.role(C.device)) == ("writer", "admin")


def test_a_later_grant_does_not_undo_a_revocation(team):
    assert members(grant(team.revoking(A, C.device), B, C)) == {A, B}


def test_revocation_keeps_the_grants_it_saw_and_voids_the_rest(team):
    seen = grant(team, B, D)
    unseen = grant(seen, B, E)
    assert members(union(seen.revoking(A, B.device), unseen)) == {A, C, D}


def test_a_void_grant_takes_the_grants_under_it_along(team):
    puppets = grant(grant(team, B, D), D, E)
    assert members(union(team.revoking(A, B.device), puppets)) == {A, C}


def test_a_device_with_a_void_grant_can_be_invited_again(team):
    voided = union(team.revoking(A, B.device), grant(team, B, D))
    assert grant(voided, A, D, "reader").role(D.device) == "reader"


def test_revoking_the_founder_leaves_the_others_in(team):
    assert members(team.revoking(B, A.device)) == {B, C}


def test_mutual_revocations_both_stand(team):
    assert members(union(team.revoking(A, B.device), team.revoking(B, A.device))) == {C}


def test_a_device_that_left_can_come_back(team):
    left = grant(team, B, D).leaving(B)
    assert members(left) == {A, C, D}
    assert members(grant(grant(left, A, B), B, E)) == {A, B, C, D, E}


def test_a_device_that_left_can_grant_nothing_more(team):
    assert members(union(team.leaving(B), grant(team, B, D))) == {A, C}


@pytest.mark.parametrize(
    "statement",
    [
        lambda under: Grant(under, D.certificate, "d", "writer", b""),
        lambda under: Revocation(under, A.device, ()),
        lambda under: Departure(under, (b"padding",)),
    ],
)
def test_a_writer_cannot_edit_the_roster(team, statement):
    with pytest.raises(Rejected, match="no admin"):
        team.merged([sign(C, statement(team.members[C.device].grant_id))])


def test_nobody_can_sign_in_an_admins_name(team):
    with pytest.raises(Rejected, match="forged"):
        team.merged([sign(C, Revocation(team.members[A.device].grant_id, B.device, ()))])


def test_entries_of_another_space_mean_nothing(team):
    assert union(team, grant(Roster.found(A, "a"), A, D)) is team


def test_an_entry_has_one_encoding(team):
    body = sign(C, Departure(team.members[C.device].grant_id, ())).body + b"\0"
    with pytest.raises(Rejected):
        team.merged([Entry(body, C.sign(body))])


def test_a_certificate_that_could_vouch_for_others_is_refused(team):
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=authority")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now)
    certificate = builder.add_extension(x509.BasicConstraints(True, None), True).sign(key, None)
    with pytest.raises(Rejected, match="not a device's"):
        grant(team, A, Identity(key, certificate))


def test_an_outsider_gets_in_by_its_chain_and_brings_nothing_else(team):
    theirs = grant(grant(team, B, D), D, E, "reader").revoking(D, A.device)
    admitted = team.admitting(D.device, list(theirs.entries.values()))
    assert members(admitted) == {A, B, C, D}


def test_a_chain_through_a_revoked_admin_changes_nothing(team):
    ours = team.revoking(A, B.device)
    assert ours.admitting(D.device, grant(team, B, D).chain(D.device)) is ours


def test_the_verdict_convinces_a_former_member_and_names_no_newcomer(team):
    theirs = grant(team, B, D)
    ours = grant(union(team.revoking(A, B.device), theirs), A, E)
    told = theirs.merged(ours.verdict(D.device))
    assert told.role(D.device) is None
    assert E.device not in told.ever_granted


@pytest.mark.parametrize("seed", range(25))
def test_views_converge_and_no_revoked_device_returns(seed):
    rng = random.Random(seed)
    views = dict.fromkeys(DEVICES, grant(Roster.found(A, "a"), A, B))
    for _ in range(30):
        actor, other = rng.sample(DEVICES, 2)
        before, dice = views[actor], rng.random()
        if dice < 0.4 or before.role(actor.device) != "admin":
            views[actor] = union(before, views[other])
        elif dice < 0.85:
            views[actor] = grant(before, actor, other, rng.choice(ROLES))
        else:
            views[actor] = (
                before.revoking(actor, other.device) if dice < 0.95 else before.leaving(actor)
            )
        assert before.revoked <= views[actor].revoked
        assert not views[actor].revoked & views[actor].members.keys()
    ends = [union(*rng.sample(list(views.values()), len(views))) for _ in range(3)]
    ends.append(Roster.load(list(ends[0].entries.values())))
    assert all((end.hash, end.roles()) == (ends[0].hash, ends[0].roles()) for end in ends)
