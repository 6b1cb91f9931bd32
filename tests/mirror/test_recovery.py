import shutil
import sqlite3

import pytest

from crdtd.client import StaleBase
from crdtd.testing import eventually
from tests.mirror.conftest import crash, displaced, holds, once, stores


@pytest.fixture
def note(tmp_path):
    (tmp_path / "note.md").write_text("one\n\ntwo\n")
    return tmp_path / "note.md"


def test_saves_while_the_daemon_is_down_are_merged(cluster, pair, mirror, note):
    laptop, desktop = pair
    running = mirror(laptop, "note", note)
    cluster.settle()
    laptop.kill()
    running.says("Saves are merged once it answers")
    note.write_text("one here\n\ntwo\n")
    desktop.client().put("note", "one\n\ntwo there\n")
    laptop.start()
    holds(note, "one here\n\ntwo there\n")
    stores(desktop, "note", "one here\n\ntwo there\n")
    assert displaced(note) == []


def test_saves_older_than_the_base_window_are_merged(cluster, note):
    daemon = cluster.start(base_window="1s")
    client = daemon.client()
    once(daemon, "note", note)
    old = client.read("note")["version"]
    client.put("note", "one\n\ntwo there\n")

    def expired():
        client.put("clock", client.read("note")["version"])
        try:
            client.put("probe", {}, base=old)
        except StaleBase:
            return True

    eventually(expired)
    note.write_text("one here\n\ntwo\n")
    once(daemon, "note", note)
    assert note.read_text() == client.get("note") == "one here\n\ntwo there\n"
    assert displaced(note) == []


@pytest.mark.parametrize(
    "where",
    [
        "before crdtd.mirror.documents:Documents _send 1",
        "before crdtd.mirror.state:State save 1",  # the daemon has the save, and we do not know
        "after crdtd.mirror.files prepare 1",
        "before crdtd.mirror.files swap 1",
        "after crdtd.mirror.files swap 1",
        "after crdtd.mirror.files discard 1",
    ],
)
def test_a_crash_neither_loses_nor_repeats_an_edit(daemon, note, where):
    client = daemon.client()
    once(daemon, "note", note)
    client.put("note", "one\n\ntwo there\n")
    note.write_text("one here\n\ntwo\n")
    crash(daemon, where, "note", note)

    note.write_text("Title\n" + note.read_text())
    client.put("note", client.get("note") + "End\n")
    once(daemon, "note", note)
    assert note.read_text() == client.get("note") == "Title\none here\n\ntwo there\nEnd\n"
    assert list(note.parent.iterdir()) == [note]


def test_a_store_put_back_from_a_backup_costs_the_file_nothing(daemon, note, tmp_path):
    once(daemon, "note", note)
    daemon.stop()
    shutil.copytree(daemon.home / "spaces", tmp_path / "backup")
    daemon.start()
    note.write_text("one\n\ntwo\n\nthree\n")
    once(daemon, "note", note)

    daemon.stop()
    shutil.rmtree(daemon.home / "spaces")
    shutil.copytree(tmp_path / "backup", daemon.home / "spaces")
    daemon.start()
    assert "displaced" in once(daemon, "note", note)
    assert displaced(note) == ["one\n\ntwo\n\nthree\n"]


def test_a_wiped_store_deletes_no_file(daemon, note):
    once(daemon, "notes", note.parent)
    daemon.stop()
    shutil.rmtree(daemon.home / "spaces")
    daemon.start()
    assert "has lost its document" in once(daemon, "notes", note.parent, status=1)
    once(daemon, "notes", note.parent, "--keep", "file")
    assert note.read_text() == daemon.client().get("notes/note.md") == "one\n\ntwo\n"


def test_state_from_a_newer_version_is_refused_untouched(daemon, note):
    once(daemon, "note", note)
    [path] = (daemon.home / "mirrors").glob("*.db")
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 1000")
    database.close()
    before = path.read_bytes()
    assert "newer crdtd" in once(daemon, "note", note, status=1)
    assert path.read_bytes() == before


def test_a_running_mirror_follows_its_documents_into_a_joined_space(cluster, mirror, note):
    inviter, joiner = cluster.start(), cluster.start()
    running = mirror(joiner, "notes", note.parent)
    inviter.pair(joiner, merge=True)
    note.write_text("one\n\ntwo\n\nthree\n")
    stores(inviter, "notes/note.md", "one\n\ntwo\n\nthree\n")
    assert displaced(note) == [] and running.process.poll() is None


def test_leaving_the_space_stops_the_mirror_and_deletes_no_file(daemon, mirror, note):
    daemon.cli("space", "create", "work")
    running = mirror(daemon, "work:", note.parent)
    daemon.cli("space", "leave", "work", "--force")
    assert running.process.wait(30) == 3
    assert note.read_text() == "one\n\ntwo\n"
