import random

import pytest

from crdtd.client.splices import Lineage, Splice, merged, others_edits, shifted


def applied(text, splices):
    for splice in splices:
        text = splice.applied_to(text)
    return text


def test_others_edits_are_exact_among_equal_letters():
    """The model gives each letter an identity, and the view is the copy without their edits."""
    for seed in range(500):
        rng = random.Random(seed)
        copy, view = list(range(6)), list(range(6))
        our_lineage, copy_lineage = Lineage(6), Lineage(6)
        for letter in range(6, 12):
            at = rng.randrange(len(copy) + 1)
            foreign = rng.random() < 0.5
            copy.insert(at, letter)
            copy_lineage.splice(Splice(at, 0, "a"), foreign=foreign)
            if not foreign:
                at = sum(other in view for other in copy[:at])
                view.insert(at, letter)
                our_lineage.splice(Splice(at, 0, "a"))
        at = copy.index(rng.randrange(6))
        del copy[at]
        copy_lineage.splice(Splice(at, 1, ""), foreign=True)
        edits = others_edits(our_lineage, copy_lineage, "a" * len(copy))
        assert applied("a" * len(view), edits) == "a" * len(copy), seed
        for index, letter in enumerate(view):
            if letter in copy:
                assert shifted(index + 1, edits) == copy.index(letter) + 1, seed


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ("one two", "one two three", "zero one two", "zero one two three"),
        ("one two three", "one three", "one two three four", "one three four"),
        ("one two", "one", "one tXwo", "one tXwo"),
        ("gone", "gone kept", "", " kept"),
    ],
)
def test_merging_by_comparison_loses_nobodys_typing(base, ours, theirs, expected):
    assert applied(theirs, merged(base, ours, theirs)) == expected
