import os
import shutil

import pytest

from crdtd.testing import eventually
from tests.mirror.conftest import becomes, holds, once, stores


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes" / "trips").mkdir(parents=True)
    (tmp_path / "notes" / "todo.md").write_text("milk\n")
    (tmp_path / "notes" / "trips" / "sea.md").write_text("sail\n")
    return tmp_path / "notes"


def docs(daemon):
    return [entry["doc"] for entry in daemon.call("list")["docs"]]


def test_files_come_move_and_go_on_both_machines(pair, mirror, notes, tmp_path):
    laptop, desktop = pair
    other = tmp_path / "other"
    for name in [".todo.md.swp", "todo.md~", "#todo.md#", "4913"]:
        (notes / name).write_text("an editor's")
    mirror(laptop, "notes", notes)
    mirror(desktop, "notes/", other)
    holds(other / "trips" / "sea.md", "sail\n")

    (other / "a" / "b").mkdir(parents=True)
    (other / "a" / "b" / "at 9:30.json").write_text('{"é": 1}')
    holds(notes / "a" / "b" / "at 9:30.json", '{\n  "é": 1\n}\n')

    (notes / "trips").rename(notes / "past")
    (notes / "todo.md").unlink()
    holds(other / "past" / "sea.md", "sail\n")
    holds(other / "trips" / "sea.md", None)
    holds(other / "todo.md", None)
    assert len(docs(desktop)) == 2

    (notes / "past" / "sea.md").write_text("sail far\n")
    holds(other / "past" / "sea.md", "sail far\n")


def test_an_edit_wins_over_a_deletion_either_way(daemon, notes):
    once(daemon, "notes", notes)
    (notes / "todo.md").unlink()
    daemon.client().put("notes/todo.md", "milk\ntea\n")
    daemon.client().delete("notes/trips/sea.md")
    (notes / "trips" / "sea.md").write_text("sail far\n")
    once(daemon, "notes", notes)
    assert (notes / "todo.md").read_text() == "milk\ntea\n"
    assert daemon.client().get("notes/trips/sea.md") == "sail far\n"


def test_a_vanished_folder_deletes_nothing(daemon, mirror, notes, tmp_path):
    running = mirror(daemon, "notes", notes)
    before = docs(daemon)
    shutil.copytree(notes, tmp_path / "disk")
    shutil.rmtree(notes)
    notes.mkdir()  # as a mount point looks without its disk
    running.says("Nothing is deleted")
    daemon.client().put("notes/todo.md", "milk\ntea\n")

    notes.rmdir()
    (tmp_path / "disk").rename(notes)
    holds(notes / "todo.md", "milk\ntea\n")
    (notes / "todo.md").write_text("milk\ntea\nrice\n")
    stores(daemon, "notes/todo.md", "milk\ntea\nrice\n")
    running.stop()

    shutil.rmtree(notes)
    once(daemon, "notes", f"{notes}/", status=1)
    assert docs(daemon) == before and not notes.exists()
    once(daemon, "notes", f"{notes}/", "--keep", "doc")
    assert (notes / "trips" / "sea.md").read_text() == "sail\n"


def test_no_document_name_writes_outside_the_folder(daemon, notes, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("mine")
    (notes / "folder-link").symlink_to(outside)
    (notes / "file-link").symlink_to(outside / "kept")
    (notes / "dangling").symlink_to(outside / "new")
    names = ["../outside/a", "trips/../../outside/a", f"{outside}/a", "folder-link/a", "file-link"]
    names += [
        "dangling",
        ".git/hooks/post-merge",
        ".crdtd-mirror",
        "..",
        "",
        "x" * 300,
        "todo.md/a",
    ]
    for name in [*names, "fine"]:
        daemon.client().put(f"notes/{name}", "theirs", type="text")

    assert "is skipped" in once(daemon, "notes", notes, "--keep", "doc", status=1)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("kept", "mine")]
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in written if path.read_text() == "theirs"] == [notes / "fine"]


def test_one_bad_file_holds_up_no_other(daemon, mirror, notes):
    running = mirror(daemon, "notes", notes)
    (notes / "photo.png").write_bytes(b"\x89PNG\0")
    (notes / os.fsdecode(b"caf\xe9")).write_text("a name that is not UTF-8")
    (notes / "\x1b[2J").write_text("a name that clears the screen")
    (notes / "half.json").write_text('{"a": ')
    running.says("Paused", times=4)
    (notes / "half.json").write_text('{"a": 1}')
    becomes(lambda: docs(daemon), ["notes/half.json", "notes/todo.md", "notes/trips/sea.md"])
    assert "\x1b" not in running.log


def test_a_name_passes_from_a_file_to_a_subfolder_and_back(daemon, mirror, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.mkdir()
    (ours / "plan").write_text("short")
    mirror(daemon, "work/", ours)
    mirror(daemon, "work/", theirs)
    holds(theirs / "plan", "short")
    (ours / "plan").unlink()
    (ours / "plan/may").mkdir(parents=True)
    (ours / "plan/may/1.md").write_text("long")
    holds(theirs / "plan/may/1.md", "long")
    shutil.rmtree(ours / "plan")
    (ours / "plan").write_text("short again")
    eventually((theirs / "plan").is_file)
    holds(theirs / "plan", "short again")
