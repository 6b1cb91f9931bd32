import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdtd.errors import Invalid, NotFound, ReadOnly, StorageError
from crdtd.testing import eventually
from tests.net.observing import arrives, read, sees, spaces, states, write


def wrong(code):
    start, _, last = code.rpartition("-")
    return f"{start}-{'lemon' if last == 'melon' else 'melon'}"


def test_the_printed_command_pairs_and_is_safe_to_repeat(strangers):
    a, b = strangers
    (command,) = [line for line in a.cli("invite").stdout.splitlines() if "crdtd join" in line]
    arguments = command.split()[1:]
    assert "Joined 'personal' as admin, with 'a'" in b.cli(*arguments).stdout
    write(a, "x")
    arrives(b, "x")

    a.stop()
    assert "Already in" in b.cli(*arguments).stdout
    assert spaces(b) == {"personal": "admin"}
    assert arguments[1] not in a.log + b.log


def test_a_short_code_has_one_guess_one_use_and_an_end(cluster, strangers):
    a, b = strangers
    code = a.call("invite")["code"]
    with pytest.raises(Invalid, match="code is wrong"):
        b.call("join", code=wrong(code), via=a.address)
    a.restart()
    with pytest.raises(Invalid, match="used up or expired"):
        b.call("join", code=code, via=a.address)

    brief = a.call("invite", expires=0.05)
    eventually(lambda: time.time() > brief["expires"])
    with pytest.raises(Invalid, match="used up or expired"):
        b.call("join", code=brief["code"], via=a.address)
    assert states(a) == {}

    code = a.call("invite")["code"]
    b.call("join", code=code, via=a.address)
    with pytest.raises(Invalid, match="used up or expired"):
        cluster.start("c").call("join", code=code, via=a.address)


def enrol(cluster, count):
    hub = cluster.start("hub")
    hub.cli("space", "create", "fleet")
    invitation = ["invite", "--space", "fleet", "--uses", str(count), "--expires", "1d", "--json"]
    code = json.loads(hub.cli(*invitation).stdout)["code"]
    hub.restart()
    machines = [cluster.start() for _ in range(count + 1)]
    with pytest.raises(Invalid, match="code is wrong"):
        machines[0].call("join", code=wrong(code), via=hub.address)

    def join(machine):
        try:
            return machine.call("join", code=code, via=hub.address)["role"] == "writer"
        except Invalid as error:
            assert "used up" in str(error)
            return False

    with ThreadPoolExecutor(len(machines)) as pool:
        joined = [m for m, ok in zip(machines, pool.map(join, machines), strict=True) if ok]
    assert len(joined) == count
    for machine in joined:
        write(machine, machine.name, doc="fleet:doc")
    for machine in joined:
        arrives(machine, *(other.name for other in joined), doc="fleet:doc")
    return joined


def test_a_long_code_survives_guesses_and_restarts_and_counts_its_uses(cluster):
    first, second = enrol(cluster, 2)
    sees(first, **{"hub": "synced", second.name: "synced"})


@pytest.mark.soak
def test_a_fleet_beyond_the_full_mesh(cluster):
    machines = enrol(cluster, 40)
    linked = [sum(state != "offline" for state in states(one).values()) for one in machines]
    assert sum(linked) / len(linked) < 16


def test_documents_are_shared_only_when_asked(strangers):
    a, b = strangers
    write(a, "theirs")
    write(b, "mine")
    code = a.call("invite")["code"]
    refused = b.cli("join", code, "--via", a.address, check=False)
    assert (refused.returncode, "--merge" in refused.stderr) == (1, True)
    assert (states(a), states(b), read(b)) == ({}, {}, {"mine": True})

    assert "personal-old" in b.cli("join", code, "--via", a.address, "--merge").stdout
    arrives(a, "mine")
    arrives(b, "mine", "theirs")
    assert read(b, "personal-old:doc") == {"mine": True}


def test_another_name_keeps_documents_apart(strangers):
    a, b = strangers
    write(a, "theirs")
    write(b, "mine")
    code = a.call("invite", role="reader")["code"]
    with pytest.raises(ReadOnly, match="--as"):
        b.call("join", code=code, via=a.address, merge=True)
    b.cli("join", code, "--via", a.address, "--as", "work")
    arrives(b, "theirs", doc="work:doc")
    assert (read(a), read(b)) == ({"theirs": True}, {"mine": True})
    with pytest.raises(ReadOnly):
        write(b, "x", doc="work:doc")
    with pytest.raises(ReadOnly, match="Only an admin"):
        b.call("invite", space="work")

    a.pair(b, role="writer")
    write(b, "promoted", doc="work:doc")
    arrives(a, "promoted")


def test_bad_requests_name_the_remedy_and_change_nothing(daemon):
    daemon.call("space.create", name="work")
    code = "7-guitar-orbit-lemon"
    for method, params, error, remedy in [
        ("invite", {}, Invalid, "--space"),
        ("invite", {"space": "nope"}, NotFound, "space create"),
        ("invite", {"space": "work", "expires": 0}, Invalid, "ten years"),
        ("space.create", {"name": "work"}, Invalid, "another name"),
        ("space.create", {"name": "a:b"}, Invalid, "no colon"),
        ("join", {"code": code, "via": daemon.address}, Invalid, "other machine"),
        ("join", {"code": code, "via": "127.0.0.1:x"}, Invalid, "HOST:PORT"),
        ("revoke", {"device": "nobody"}, NotFound, "space list"),
        ("revoke", {"device": "a"}, Invalid, "space leave"),
    ]:
        with pytest.raises(error, match=remedy):
            daemon.call(method, **params)
    assert spaces(daemon) == {"personal": "admin", "work": "admin"}


def test_a_wait_follows_the_name_through_a_join(strangers):
    a, b = strangers
    client = b.client()
    waiting = client.pipeline.call("wait")
    client.call("status")  # so the wait has begun
    a.pair(b)
    assert waiting.result(60) == {}


def test_no_write_is_lost_while_a_space_is_replaced(daemon):
    def rotate():
        for _ in range(5):
            daemon.call("space.rotate", name="personal")

    written = set()
    with ThreadPoolExecutor(1) as pool:
        rotating = pool.submit(rotate)
        for key in map(str, itertools.count()):
            write(daemon, key)
            written.add(key)
            daemon.call("status")
            if rotating.done():
                break
        rotating.result()
    assert read(daemon).keys() >= written


def test_a_merge_that_failed_shares_nothing_at_a_later_join(strangers):
    a, b = strangers
    write(a, "theirs")
    write(b, "private", doc="diary")
    code, obstacle = a.call("invite")["code"], b.home / "spaces.new"
    obstacle.mkdir()
    with pytest.raises(StorageError):
        b.call("join", code=code, via=a.address, merge=True)
    obstacle.rmdir()
    b.call("join", code=code, via=a.address, **{"as": "work"})
    b.call("wait", space="work")
    assert [entry["doc"] for entry in a.call("list")["docs"]] == ["doc"]
    assert read(b, "diary") == {"private": True}


def test_a_merge_that_a_crash_cut_short_shares_nothing_at_a_later_join(strangers):
    a, b = strangers
    write(a, "theirs")
    write(b, "private", doc="diary")
    [theirs], [ours] = (daemon.call("space.list")["spaces"] for daemon in (a, b))
    b.stop()
    stores = b.home / "spaces"
    (stores / f"{theirs['id']}.db").write_bytes((stores / f"{ours['id']}.db").read_bytes())
    (stores / f"{theirs['id']}.db-merging").touch()
    b.start()
    b.call("join", code=a.call("invite")["code"], via=a.address, **{"as": "work"})
    b.call("wait", space="work")
    assert [entry["doc"] for entry in a.call("list")["docs"]] == ["doc"]
