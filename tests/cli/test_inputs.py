import pytest

from crdtd.cli.inputs import parse
from crdtd.errors import Invalid


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_json_reads_the_same_however_it_was_saved(encoding):
    data = '{\r\n  "é": [1.0, "😀"]\r\n}\r\n'.encode(encoding)
    assert parse(data, "json", "f") == {"é": [1.0, "😀"]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n  "a": oops}', "f, line 2, column 8: a JSON value was expected"),
        (b'["NaN",\n NaN]', "f, line 2, column 2: NaN is not a finite number"),
        (b"[-Infinity]", "column 2: -Infinity is not a finite number"),
        (b"[1, 1e999]", "column 5: 1e999 is not a finite number"),
        (b"[1,]", "comma"),
        (b"// note\n1", "no comments"),
        (b"{}\n{}", "line 2, column 1: more follows"),
        (b'\n"caf\xe9"', "f, line 2: not valid UTF-8"),
        (b" \n", "f is empty"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(b"9" * 5000, "too many digits", id="long"),
    ],
)
def test_bad_json_is_located_and_explained(data, message):
    with pytest.raises(Invalid) as caught:
        parse(data, "json", "f")
    assert message in str(caught.value)
