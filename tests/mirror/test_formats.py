import codecs
import json
import random

import pytest

from crdtd.mirror.errors import Paused
from crdtd.mirror.formats.json_files import JsonFormat
from crdtd.mirror.formats.json_layout import canonical
from crdtd.mirror.formats.text_files import TextFormat

TEXT, JSON = TextFormat(), JsonFormat()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"a\nb\n", "a\né\nb\n".encode()),
        (b"a\r\nb\r\n", "a\r\né\r\nb\r\n".encode()),
        (b"a\r\nb\n", "a\r\né\r\nb\n".encode()),
        ("a\nb\n".encode("utf-8-sig"), "a\né\nb\n".encode("utf-8-sig")),
        ("a\r\nb\r\n".encode("utf-16"), "a\r\né\r\nb\r\n".encode("utf-16")),
        ("\ufeffa\nb\n".encode("utf-16-be"), "\ufeffa\né\nb\n".encode("utf-16-be")),
    ],
)
def test_marks_and_line_ends_stay_in_the_file(old, new):
    assert TEXT.parse(old) == "a\nb\n"
    assert TEXT.render("a\né\nb\n", old) == new


def test_any_text_file_is_written_back_as_it_was():
    for seed in range(2000):
        rng = random.Random(seed)
        data = b"".join(rng.choices([b"a", b"\r", b"\n", b"\r\n", codecs.BOM_UTF8], k=8))
        assert TEXT.render(TEXT.parse(data), data) == data


@pytest.mark.parametrize(
    ("format", "data", "cause"),
    [
        (TEXT, b"one\ncaf\xe9\n", "line 2 is not UTF-8"),
        (TEXT, b"a\0b", "binary"),
        (TEXT, "a".encode("utf-32"), "binary"),
        (JSON, b'{"a": 1,\n"b": ', "line 2"),
        (JSON, b'{"a": 1, "a": 2}', "'a' is repeated"),
        (JSON, b"[NaN]", "not valid JSON"),
        (JSON, b"[1e999]", "not valid JSON"),
        (JSON, b'["\\ud800"]', "not valid JSON"),
        (JSON, b"[" * 5000, "not valid JSON"),
    ],
)
def test_unreadable_files_are_named_as_such(format, data, cause):
    with pytest.raises(Paused, match=cause):
        format.parse(data)


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("", {"a": [1]}, '{\n  "a": [\n    1\n  ]\n}\n'),
        ("{}\n", {"a": 1}, '{\n  "a": 1\n}\n'),
        ('{"z":1.10,"a":2}', {"a": 3, "m": [1, 2], "z": 1.1}, '{"z":1.10,"a":3,"m":[1,2]}'),
        (
            '{ "a" : 1, "c" : 1 }',
            {"a": 1.0, "b": 2, "c": True},
            '{ "a" : 1.0, "b": 2, "c" : true }',
        ),
        (
            '{\r\n\t"z": [1, 2],\r\n\r\n\t"a": "\\u00e9"\r\n}',
            {"a": "é", "n": {"k": "ü"}, "z": [1, 2, 3]},
            '{\r\n\t"z": [1, 2, 3],\r\n\r\n\t"a": "\\u00e9",\r\n\t"n": {\r\n\t\t"k": "\\u00fc"\r\n\t}\r\n}',  # noqa: E501
        ),
        (
            '[\n    {"y": 1, "x": 1},\n    {"y": 2, "x": 2}\n]\n',
            [{"x": 2, "y": 2}, {"x": 1, "y": 1}],
            '[\n    {"y": 2, "x": 2},\n    {"y": 1, "x": 1}\n]\n',
        ),
        ('[{"y": 1, "x": 1}, 5]', [{"x": 9, "y": 1}], '[{"y": 1, "x": 9}]'),
    ],
)
def test_json_keeps_its_layout(old, value, new):
    assert JSON.render(value, old.encode()).decode() == new


def any_json(rng, depth=3):
    kind = rng.randrange(3) if depth else 0
    if kind == 0:
        return rng.choice([1, 1.0, True, None, -0.0, 2**70, "", 'a", [', "é\n"])
    items = [any_json(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind == 1 else {rng.choice(["", "a", "b", '}"']): item for item in items}


def test_rewritten_json_spells_the_new_value():
    for seed in range(2000):
        rng = random.Random(seed)
        old, new = any_json(rng), any_json(rng)
        data = json.dumps(old, indent=rng.choice([None, 0, 4, "\t"])).encode()
        assert JSON.render(old, data) == data
        assert canonical(JSON.parse(JSON.render(new, data))) == canonical(new), seed


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a b c\n", "A b c\n", "a b C\n", "A b C\n"),
        ("a\n", "a\nours\n", "a\ntheirs\n", "a\nours\ntheirs\n"),
        ("a b c\n", "a X c\n", "a X c d\n", "a X c d\n"),
        ("a\nb c\nd\n", "a\nd\n", "a\nb new c\nd\n", "a\nnew d\n"),
    ],
)
def test_texts_merge_three_ways(base, ours, theirs, merged):
    assert TEXT.merge(base, ours, theirs) == (merged, False)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged", "overruled"),
    [
        ({"a": 1, "b": 2}, {"a": 3, "b": 2}, {"a": 1, "c": 4}, {"a": 3, "c": 4}, False),
        ({"a": 1}, {}, {"a": 2}, {"a": 2}, False),
        ({"a": 1}, {"a": 2}, {"a": 3}, {"a": 2}, True),
        ({}, {"n": {"a": 1}}, {"n": {"b": 2}}, {"n": {"a": 1, "b": 2}}, False),
        ([1, 2], [0, 1, 2, 3], [2, 4], [0, 2, 3, 4], False),
        ([{"a": 1}], [{"a": 2}], [{"a": 1, "b": 1}], [{"a": 2, "b": 1}], False),
    ],
)
def test_json_merges_three_ways(base, ours, theirs, merged, overruled):
    assert JSON.merge(base, ours, theirs) == (merged, overruled)


def test_a_merge_with_an_unchanged_or_equal_side_is_the_other_side():
    for seed in range(1000):
        rng = random.Random(seed)
        texts = ["".join(rng.choices(["a", "bc", " ", "\n"], k=12)) for _ in range(2)]
        for format, (base, new) in [(TEXT, texts), (JSON, [any_json(rng), any_json(rng)])]:
            for sides in [(base, new), (new, base), (new, new)]:
                assert canonical(format.merge(base, *sides)) == canonical((new, False)), seed
