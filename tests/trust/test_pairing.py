import pytest

from crdtd.errors import Invalid
from crdtd.trust.codes import Code
from crdtd.trust.encoding import Rejected
from crdtd.trust.invitations import Invitation
from crdtd.trust.pairing import Pairing
from crdtd.trust.words import WORDS

CODE = Code.parse("7-guitar-orbit-lemon")


def keys(code=CODE, joiner=b"joiner", inviter=b"inviter"):
    """Pair a joiner that sees these values with an inviter that sees the defaults."""
    ours = Pairing("joiner", code, joiner=joiner, inviter=inviter)
    theirs = Pairing("inviter", CODE, joiner=b"joiner", inviter=b"inviter")
    return ours.finish(theirs.share), theirs.finish(ours.share)


def test_the_same_code_and_certificates_confirm_both_ways():
    joiner, inviter = keys()
    assert inviter.confirms("joiner", joiner.proof("joiner"))
    assert joiner.confirms("inviter", inviter.proof("inviter"))
    assert not joiner.confirms("inviter", joiner.proof("joiner"))  # an echo proves nothing


@pytest.mark.parametrize(
    "difference",
    [{"code": Code.parse("7-guitar-orbit-melon")}, {"inviter": b"middle"}, {"joiner": b"middle"}],
)
def test_a_wrong_code_or_a_swapped_certificate_does_not(difference):
    joiner, inviter = keys(**difference)
    assert not inviter.confirms("joiner", joiner.proof("joiner"))
    assert not joiner.confirms("inviter", inviter.proof("inviter"))


@pytest.mark.parametrize(
    "share", [b"", b"A" + bytes(32), b"B" + b"\xff" * 32, b"B\x01" + bytes(31)]
)
def test_a_bad_share_is_rejected(share):
    with pytest.raises(Rejected):
        Pairing("joiner", CODE, joiner=b"", inviter=b"").finish(share)


def test_each_word_carries_a_byte():
    assert len(set(WORDS)) == 256


def test_a_code_may_be_typed_loosely():
    assert Code.parse(" 7 Guitar orbit-LEMON\n") == CODE


def test_a_misspelt_word_gets_a_suggestion():
    with pytest.raises(Invalid, match="Did you mean 'guitar'"):
        Code.parse("7-gitar-orbit-lemon")


@pytest.mark.parametrize("text", ["", "7", "guitar-orbit-lemon-7", "²-guitar-orbit-lemon"])
def test_other_text_is_no_code(text):
    with pytest.raises(Invalid, match="crdtd invite"):
        Code.parse(text)


@pytest.mark.parametrize(("uses", "lifetime", "words"), [(1, 600, 3), (2, 600, 8), (1, 86400, 8)])
def test_only_a_brief_single_use_code_is_short(uses, lifetime, words):
    invitation = Invitation.issue("writer", uses, lifetime, 0, taken=range(2, 1000))
    assert (invitation.code.number, len(invitation.code.words)) == (1, words)


def test_an_invitation_counts_devices_and_expires():
    used = Invitation.issue("writer", 2, 600, 0, ()).redeemed("a").redeemed("a")
    assert used.admits("b", 599)
    assert not used.admits("b", 600)
    assert not used.redeemed("b").admits("c", 0)
    assert used.redeemed("b").admits("a", 0)
