import pytest

from crdtd.mirror.formats.json_files import JsonFormat
from crdtd.mirror.formats.text_files import TextFormat
from crdtd.mirror.origin import find_origin

LONG = "A paragraph so long that nobody would type the same words without having read them first.\n"
ENDS = "Top\nBottom\n"


@pytest.mark.parametrize(
    ("contents", "saved", "position", "doubtful"),
    [
        pytest.param(["a\n", "a\nmilk\n"], "tea\na\nmilk\n", 1, False, id="reloaded"),
        pytest.param(["a\n", "a\nmilk\n"], "tea\na\n", 0, False, id="stale"),
        pytest.param(["a\n", "a\n- milk\n"], "a\n- eggs\n", 0, False, id="stale at one place"),
        pytest.param(["a\nb\n", "a\n"], "tea\na\nb\n", 0, False, id="stale after a removal"),
        pytest.param(["a b\n", "a, b!\n"], "a b\ntea\n", 0, False, id="stale after punctuation"),
        pytest.param(["a\n", "a\nb\n", "a\nb\nc\n"], "x\na\nb\n", 1, False, id="reloaded once"),
        pytest.param(["a\n", "a\nb c\n", "a\nb\n"], "x\na\n", 0, False, id="typed and erased"),
        pytest.param(["a\n", "a\n" + LONG], "a\n" + LONG.replace("so ", ""), 1, False, id="tweak"),
        pytest.param(["a\n", "a\nmilk\n"], "a\n", 1, True, id="undo or stale"),
        pytest.param(["on Monday", "on Tuesday"], "on Friday", 1, True, id="same word"),
        pytest.param(["a\n", "a\nline by A\n"], "a\nline by B\n", 1, True, id="alike"),
        pytest.param(["a\n", "a\nmilk\neggs\ntea\n"], "a\nmilk\n", 1, True, id="some removed"),
        pytest.param(["a\n", "a\n- [ ] tea\n"], "a\n- [x] tea\n", 1, False, id="ticked"),
        pytest.param([LONG + "a\n", "a\nmilk\n"], "a\n", 1, True, id="same deletion"),
        pytest.param([LONG + "on Monday", "on Tuesday"], "on Friday", 1, True, id="and same word"),
        pytest.param([ENDS, LONG + ENDS + "milk\n"], LONG + ENDS, 1, True, id="same paste"),
        pytest.param([ENDS + "milk\n", LONG + ENDS], LONG + ENDS + "milk\n", 1, True, id="back"),
        pytest.param(
            [ENDS, LONG + ENDS + "a mlik\n"], LONG + ENDS + "a milk\n", 1, False, id="typo"
        ),
    ],
)
def test_origin_of_a_text(contents, saved, position, doubtful):
    assert find_origin(saved, contents, TextFormat()) == (position, doubtful)


@pytest.mark.parametrize(
    ("saved", "position", "doubtful"),
    [
        ({"theme": "dark", "size": 12}, 1, False),
        ({"theme": "light", "size": 12}, 0, False),
        ({"theme": "blue", "size": 10}, 1, True),
    ],
)
def test_origin_of_json(saved, position, doubtful):
    contents = [{"theme": "light", "size": 10}, {"theme": "dark", "size": 10}]
    assert find_origin(saved, contents, JsonFormat()) == (position, doubtful)


def test_a_save_may_come_from_a_content_that_was_thinned_out():
    contents, saved = ["a\n", "a\n" + LONG + "milk\n"], "tea\na\n" + LONG
    assert not find_origin(saved, contents, TextFormat()).doubtful
    assert find_origin(saved, contents, TextFormat(), gaps={1}).doubtful
