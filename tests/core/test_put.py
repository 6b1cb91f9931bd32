"""`put` keeps the right list items, so that concurrent edits stay with theirs."""

import pytest

from tests.core.devices import Device, meet


def tasks(titles, **fields):
    return [{"title": title, **fields} for title in titles]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (tasks("abc", id=1), tasks("bc", id=1)),
        (tasks("ab", id=None), tasks("xab", id=None)),
        (tasks("b", id=1), tasks("ab", id=1)),
        (tasks("ab", done=False), tasks("ax", done=False) + tasks("b", done=True)),
    ],
)
def test_a_concurrent_edit_follows_an_item_without_a_telling_id(old, new):
    a, b = Device(1), Device(2)
    a.put(old)
    b.pull(a)
    a.put(new)
    b.put("hi", f"/{[item['title'] for item in old].index('b')}/note")
    meet(a, b)
    assert a.get() == [item | {"note": "hi"} if item["title"] == "b" else item for item in new]


@pytest.mark.parametrize("value", ["AgM=", "abd=", "not base64"])
def test_a_string_put_over_bytes_reads_back_as_it_was(value):
    device = Device(1)
    device.apply({"op": "add", "path": "/b", "value": "AAE=", "type": "bytes"})
    device.put({"b": value})
    assert device.get() == {"b": value}
