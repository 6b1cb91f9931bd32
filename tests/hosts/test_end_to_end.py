"""The whole job, with the installed command and default network settings."""

import json

import pytest

from tests.net.observing import read, sees, states


@pytest.fixture(params=["small", "us-states"])
def geojson(request, tmp_path):
    if request.param == "us-states":
        return request.getfixturevalue("public_data") / "documents" / "us-states.geojson"
    path = tmp_path / "small.geojson"
    path.write_text('{"features": [{"name": "Åland", "coordinates": [[19.9, 60.1], [20.0, 60]]}]}')
    return path


def test_three_machines_pair_part_and_merge_while_a_fourth_gets_nothing(lan, geojson):
    stranger = lan.host("d", "--peer", "10.77.0.2:7464").start()
    a, b, c = members = lan.paired(lan.host("a"), lan.host("b"), lan.host("c"))
    original = json.loads(geojson.read_text())
    a.cli("put", "map", geojson)
    a.cli("wait", "--peers", "2")
    for host in (b, c):
        returned = json.loads(host.cli("get", "map").stdout)
        assert json.dumps(returned, sort_keys=True) == json.dumps(original, sort_keys=True)

    lan.partition([a], [b], [c])
    for host in members:
        host.cli("set", "map", f"/notes/{host.name}", f"from {host.name}")
        host.cli("incr", "map", "/edits")
    b.kill()
    b.start()
    assert read(b, "map")["notes"] == {"b": "from b"}
    lan.heal()

    lan.settle(a, b, c)
    notes = {"a": "from a", "b": "from b", "c": "from c"}
    for host in members:
        assert read(host, "map") == {**original, "notes": notes, "edits": 3}
        sees(host, **{other.name: "synced" for other in members if other is not host})
    assert a.cli("status").stdout.count("synced") == 2
    assert stranger.call("list")["docs"] == []
    assert states(stranger) == {}
