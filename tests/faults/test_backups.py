import io
import random
import stat
from hashlib import sha256

import pytest

from crdtd.errors import Invalid
from crdtd.lattice import encoding
from crdtd.safety import backups
from tests.faults.sample_store import DOCUMENTS, fill
from tests.faults.stores import everything, incr, keys, store_of


def typed(daemon, doc):
    got = daemon.call("get", doc=doc, types=True)
    return repr(got["value"]), got["types"]


def root(daemon):
    return daemon.call("status")["spaces"][0]["root"]


def test_a_backup_rebuilds_every_space_on_a_new_device(cluster, daemon, tmp_path):
    fill(daemon)
    daemon.call("space.create", name="work")
    daemon.call("put", doc="work:plan", value=[1, 2])
    file = tmp_path / "backup"
    assert "work: 1 document saved" in daemon.cli("backup", file).stdout
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and list(tmp_path.iterdir()) == [file]
    assert b"PRIVATE KEY" not in file.read_bytes()
    new = cluster.start()
    assert "work: 1 document intact" in new.cli("verify", file).stdout and not everything(new)
    new.cli("import", file)
    new.cli("import", file)
    assert root(new) == root(daemon) and new.call("get", doc="work:plan")["value"] == [1, 2]
    assert all(typed(new, doc) == typed(daemon, doc) for doc in DOCUMENTS)


def test_a_backup_is_of_one_moment(cluster, daemon):
    daemon.call("put", doc="large", value=keys(6000))
    incr(daemon)
    source, new = daemon.client(), cluster.start()
    target = new.client()
    source.call("backup")
    while data := source.call("backup.read")["data"]:
        incr(daemon)
        daemon.call("put", doc="large", value={})
        daemon.call("status")
        target.call("backup.write", data=data)
    target.call("import")
    assert everything(new) == {"large": keys(6000), "count": {"n": 1}}


def test_import_joins_and_restore_brings_back(cluster, apart, tmp_path):
    a, b = apart
    file = tmp_path / "stick"
    incr(a, by=2)
    incr(b, by=3)
    b.call("delete", doc="common")
    a.cli("backup", file, "--space", "personal")
    b.cli("import", file)
    assert everything(b) == {"count": {"n": 5}}
    b.cli("restore", "common", "--from", file)
    b.cli("restore", "count", "--from", file)
    assert b.cli("restore", "absent", "--from", file, check=False).returncode == 3
    cluster.heal()
    cluster.settle()
    assert everything(a) == {"count": {"n": 2}, "common": {"kept": True}}
    assert typed(a, "count")[1] == {"/n": "counter"}


def test_import_shares_nothing_by_accident(cluster, daemon, tmp_path):
    daemon.call("put", doc="diary", value="private")
    daemon.cli("backup", file := tmp_path / "backup")
    writer, reader = cluster.start(), cluster.start()
    writer.pair(reader, role="reader")
    assert "--into" in writer.cli("import", file, check=False).stderr
    assert "may not write" in reader.cli("import", file, "--into", "personal", check=False).stderr
    writer.cli("import", file, "--into", "mine")
    assert not everything(writer) and writer.call("get", doc="mine:diary")["value"] == "private"


def test_bad_backups_change_nothing(daemon, tmp_path):
    incr(daemon)
    daemon.cli("backup", file := tmp_path / "backup")
    good, before = file.read_bytes(), root(daemon)
    for data, complaint in [
        (b"", "not a crdtd backup"),
        (good[:-1], "cut short"),
        (good.replace(b"format 1", b"format 2"), "Upgrade crdtd"),
    ]:
        file.write_bytes(data)
        assert complaint in daemon.cli("import", file, check=False).stderr
    for method in ("import", "backup.read"):
        with pytest.raises(Invalid, match="No backup"):
            daemon.call(method)
    assert root(daemon) == before
    assert "another format" in daemon.cli("backup", file, check=False).stderr
    assert file.read_bytes() == data
    file.write_bytes(good)
    assert "no space" in daemon.cli("backup", file, "--space", "none", check=False).stderr
    assert file.read_bytes() == good and list(tmp_path.iterdir()) == [file]


def mutate(rng, data):
    at = rng.randrange(min(len(data), rng.choice([300, len(data)])))
    junk = rng.choice([b"", rng.randbytes(rng.randint(1, 4)), encoding.encode([[], 2**64, None])])
    return data[:at] + junk + data[at + rng.choice([0, len(junk), 1, 500]) :]


@pytest.mark.parametrize("rounds", [300, pytest.param(20_000, marks=pytest.mark.soak)])
def test_mangled_backups_with_a_right_checksum_are_refused_or_unharmed(daemon, tmp_path, rounds):
    fill(daemon)
    daemon.cli("backup", file := tmp_path / "backup")
    good, refused = file.read_bytes(), 0
    (original,) = backups.read(io.BytesIO(good))
    for seed in range(rounds):
        body = mutate(random.Random(seed), good[:-32])
        try:
            spaces = backups.read(io.BytesIO(body + sha256(body).digest()))
        except Invalid:
            refused += 1
            continue
        assert all(space.state.tree.root == original.state.tree.root for space in spaces), seed
    assert refused > rounds / 2


def test_a_backup_replaces_no_other_kind_of_file(daemon, tmp_path):
    (notes := tmp_path / "notes.md").write_text("precious")
    assert "is not a backup" in daemon.cli("backup", notes, check=False).stderr
    assert notes.read_text() == "precious"


def test_a_store_that_lost_data_does_not_replace_the_last_good_backup(daemon, tmp_path):
    incr(daemon)
    daemon.cli("backup", file := tmp_path / "nightly")
    good, store = file.read_bytes(), store_of(daemon)
    daemon.stop()
    store.unlink()
    daemon.start()
    refused = daemon.cli("backup", file, check=False)
    assert refused.returncode == 1 and "Name a new file" in refused.stderr
    assert file.read_bytes() == good
    assert "was damaged" in daemon.cli("backup", tmp_path / "new").stderr
