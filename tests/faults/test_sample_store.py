import json
import shutil

from crdtd.lattice.objects import TYPE_NAMES
from tests.faults import sample_store
from tests.faults.stores import store_of


def test_the_sample_store_and_its_backup_open_with_every_type(cluster, tmp_path):
    sample_store.write(tmp_path)
    expected = (tmp_path / "expected.json").read_text()
    assert sample_store.TYPED.keys() >= set(TYPE_NAMES.values())
    assert json.loads(expected)["conflicts"] == 1
    opener, importer = cluster.start(), cluster.start()
    opener.stop()
    shutil.copyfile(tmp_path / "store.db", store_of(opener))
    opener.start()
    importer.cli("import", tmp_path / "backup")
    for daemon in (opener, importer):
        assert sample_store.describe(daemon) == expected and daemon.call("verify")["intact"]
