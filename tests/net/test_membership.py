import json
import shutil

import pytest

from crdtd.errors import Invalid, ReadOnly
from crdtd.testing import Daemon, eventually
from tests.net.observing import alarms, arrives, findings, read, sees, spaces, states, write


def test_a_device_revoked_while_another_is_away(cluster):
    a, b, c = cluster.paired(["a", "b", "c"])
    sees(b, a="synced", c="synced")
    cluster.partition([a])
    assert "Not yet told: 'b'" in a.cli("revoke", "c").stdout
    write(c, "before b heard")
    arrives(b, "before b heard")

    cluster.heal()
    sees(b, a="synced")
    arrives(a, "before b heard")
    eventually(lambda: "revoked" in findings(c), "c to be told")
    with pytest.raises(ReadOnly):
        write(c, "after")

    b.restart()
    write(a, "secret")
    cluster.settle(a, b)
    assert states(b).keys() == {"a"}
    assert read(c) == {"before b heard": True}
    with pytest.raises(Invalid, match="identity reset"):
        a.pair(c)

    c.cli("identity", "reset")
    a.pair(c, role="writer")
    arrives(c, "secret")


def test_a_revoked_device_cannot_return_with_a_new_key_and_another_admins_code(cluster, pair):
    a, b = pair
    c, code = cluster.start("c"), b.call("invite", uses=30, role="writer")["code"]
    c.call("join", code=code, via=b.address)
    eventually(lambda: "c" in states(a), "a to hear of c")
    a.call("revoke", device="c")
    eventually(lambda: "c" not in states(b), "b to hear of the revocation")
    c.call("identity.reset")
    with pytest.raises(Invalid, match="used up or expired"):
        c.call("join", code=code, via=b.address)


def test_revoking_an_admin_names_the_members_that_it_admitted(cluster, pair):
    a, thief = pair
    thief.pair(cluster.start("puppet"))
    eventually(lambda: "puppet" in states(a), "a to hear of the puppet")
    assert "It admitted 'puppet'" in a.cli("revoke", "b").stdout


def test_members_that_never_met_accept_each_other_on_a_grant(cluster, pair):
    a, b = pair
    b.stop()
    c = cluster.start("c")
    a.pair(c, role="writer")
    a.stop()
    write(c, "x")
    b.start()
    arrives(b, "x")
    sees(b, a="offline", c="synced")


def test_spaces_share_a_connection_and_can_be_left_and_rejoined(pair):
    a, b = pair
    a.cli("space", "create", "work", "--no-history")
    a.pair(b, space="work")
    assert [w["kind"] for w in a.call("status")["warnings"]] == ["sole_admin"]
    listed = json.loads(b.cli("space", "list", "--json").stdout)["spaces"]
    assert [(s["name"], s["role"], s["history"]) for s in listed] == [
        ("personal", "admin", True),
        ("work", "writer", False),
    ]
    with pytest.raises(Invalid, match="only admin"):
        a.call("space.leave", name="work")

    write(b, "sent", doc="work:doc")
    b.call("wait", space="work")
    a.stop()
    write(b, "unsent", doc="work:doc")
    with pytest.raises(Invalid, match="crdtd wait"):
        b.call("space.leave", name="work")
    b.cli("space", "leave", "work", "--force")
    assert len(list((b.home / "spaces").glob("*.db"))) == 1

    b.restart()
    a.start()
    eventually(lambda: a.call("status")["peers"][0]["spaces"] == ["personal"], "the farewell")
    write(a, "x")
    arrives(b, "x")

    a.pair(b, space="work")
    arrives(b, "sent", doc="work:doc")


def test_the_last_copy_of_a_space_is_not_left_unasked(daemon):
    write(daemon, "x")
    with pytest.raises(Invalid, match="crdtd backup"):
        daemon.call("space.leave", name="personal")
    assert read(daemon) == {"x": True}


def test_rotation_after_mutual_revocation(cluster):
    a, b, c = cluster.paired(["a", "b", "c"])
    write(a, "shared")
    cluster.settle()
    cluster.partition([a], [b], [c])
    a.call("revoke", device="b")
    b.call("revoke", device=a.id[:8])
    cluster.partition([b])
    eventually(lambda: states(c).keys() == {"a"}, "c to hear of the first revocation")
    cluster.heal()
    eventually(lambda: spaces(b)["personal"] == "revoked", "b to be told")
    assert spaces(a)["personal"] == "admin"  # nobody who knew would listen to b

    a.cli("space", "rotate", "personal")
    assert read(a) == {"shared": True}
    write(a, "new")
    write(c, "late")
    arrives(a, "late", doc="personal-old:doc")
    assert "new" not in read(c)
    a.pair(c, merge=True)
    arrives(c, "new")
    arrives(a, "late")


def test_a_cloned_disk_loses_no_write_and_raises_an_alarm(cluster, pair):
    a, b = pair
    b.stop()
    twin = Daemon("twin")
    cluster.daemons.append(twin)
    shutil.copytree(b.home, twin.home, dirs_exist_ok=True)
    for clone in (b, twin):
        clone.start()
        clone.call("apply", doc="doc", ops=[{"op": "incr", "path": "/count"}])
        write(clone, clone.name)
    everyone = (a, b, twin)
    eventually(lambda: all("duplicate_identity" in alarms(one) for one in everyone), "alarms")
    cluster.settle()
    assert read(a) == {"count": 2, "b": True, "twin": True}

    twin.cli("identity", "reset")
    sees(a, b="synced", twin="synced")
    eventually(lambda: not any(map(alarms, everyone)), "the alarms to end")
    write(twin, "cured")
    arrives(b, "cured")


def test_a_restored_folder_loses_no_write(cluster, pair, tmp_path):
    a, b = pair
    increment = {"doc": "doc", "ops": [{"op": "incr", "path": "/count"}]}
    a.call("apply", **increment)
    a.stop()
    shutil.copytree(a.home, tmp_path / "copy")
    a.start()
    write(a, "x")
    a.call("apply", **increment)
    cluster.settle()

    cluster.partition([a])
    a.stop()
    shutil.rmtree(a.home)
    shutil.copytree(tmp_path / "copy", a.home)
    a.start()
    write(a, "y")
    a.call("apply", **increment)
    cluster.heal()
    cluster.settle()
    assert read(a) == read(b) == {"count": 3, "x": True, "y": True}
    assert not alarms(a) | alarms(b)


def test_a_wiped_database_rejoins_by_itself(cluster, pair):
    a, b = pair
    a.call("put", doc="doc", value={"kept": 1, "key": "old"})
    cluster.settle()
    cluster.partition([a])
    a.stop()
    shutil.rmtree(a.home / "spaces")
    a.start()
    write(a, "key", "new")
    cluster.heal()
    cluster.settle()
    (conflict,) = b.call("conflicts")["conflicts"]
    assert {value["value"] for value in conflict["values"]} == {"old", "new"}
    assert read(a)["kept"] == 1


def test_a_deletion_holds_through_a_long_absence(cluster):
    a, c = cluster.paired(["a", "c"], history="0s", base_window="0s")
    write(a, "x", doc="doomed")
    cluster.settle()
    cluster.partition([c])
    write(c, "elsewhere")
    c.stop()
    a.call("delete", doc="doomed")
    a.restart()
    cluster.heal()
    c.start()
    cluster.settle()
    assert [entry["doc"] for entry in c.call("list")["docs"]] == ["doc"]
    assert read(a) == {"elsewhere": True}
