import json

import pytest

from crdtd.client import CrdtdError, Invalid, apply_patch, pointer, split_pointer


def test_the_examples_of_rfc_6902(public_data):
    cases = json.loads((public_data / "json-patch/spec_tests.json").read_text())
    for case in (case for case in cases if not case.get("disabled")):
        if "error" in case:
            with pytest.raises(CrdtdError):
                apply_patch(case["doc"], case["patch"])
        else:
            assert apply_patch(case["doc"], case["patch"]) == case["expected"]


@pytest.mark.parametrize(("offsets", "at"), [("codepoints", 2), ("utf-16", 3), ("utf-8", 5)])
def test_splice_counts_in_the_clients_unit(offsets, at):
    op = {"op": "splice", "path": "", "at": at, "delete": 1, "insert": "é"}
    assert apply_patch("a😀bc", [op], offsets) == "a😀éc"


def test_later_operations_leave_earlier_ones_intact():
    ops = [{"op": "replace", "path": "", "value": []}, {"op": "add", "path": "/0", "value": 1}]
    assert apply_patch(None, ops) == [1]
    assert ops[0]["value"] == []


@pytest.mark.parametrize("path", ["/2", "/-1", "/x", "/0/a"])
def test_an_operation_that_does_not_fit_is_refused(path):
    with pytest.raises(Invalid, match="does not fit"):
        apply_patch([0], [{"op": "add", "path": path, "value": 1}])


def test_any_key_survives_a_pointer():
    assert split_pointer(pointer("a/b", "~1", "", 0)) == ["a/b", "~1", "", "0"]
