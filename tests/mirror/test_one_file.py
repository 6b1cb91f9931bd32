import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from crdtd.testing import eventually
from tests.mirror.conftest import displaced, holds, once, stores

TEXT = "# Trip\n\nWe sail at dawn.\n\nBring warm coats.\n"
OURS = TEXT.replace("dawn", "noon")
THEIRS = TEXT.replace("coats", "hats and boots")
BOTH = THEIRS.replace("dawn", "noon")


@pytest.fixture
def note(tmp_path):
    (tmp_path / "note.md").write_text(TEXT)
    return tmp_path / "note.md"


def vim(path, *commands):
    options = ["-u", "NONE", "-i", "NONE", "-N", "-es", "--cmd", "set directory=. backupdir=."]
    script = [part for command in (*commands, "wq") for part in ("-c", command)]
    subprocess.run(["vim", *options, *script, path], check=True, stdin=subprocess.DEVNULL)


@pytest.mark.skipif(not shutil.which("vim"), reason="vim is not installed")
def test_vim_on_two_partitioned_hosts(cluster, pair, mirror, note, tmp_path):
    laptop, desktop = pair
    other = tmp_path / "desktop" / "note.md"
    mirror(laptop, "note", note)
    mirror(desktop, "note", other)
    holds(other, TEXT)

    cluster.partition([laptop], [desktop])
    vim(note, "set backup backupcopy=no", "%s/dawn/noon/")
    vim(other, "set backupcopy=yes", "%s/coats/hats and boots/")
    stores(laptop, "note", OURS)
    stores(desktop, "note", THEIRS)
    cluster.heal()

    holds(note, BOTH)
    holds(other, BOTH)
    assert displaced(note) == displaced(other) == laptop.client().conflicts() == []


def test_links_modes_marks_and_line_ends_are_kept(daemon, mirror, tmp_path):
    real, link = tmp_path / "elsewhere" / "real.txt", tmp_path / "link.txt"
    real.parent.mkdir()
    real.write_bytes(b"\xef\xbb\xbfone\r\n")
    real.chmod(0o741)
    link.symlink_to(real)
    mirror(daemon, "note", link)
    assert daemon.client().read("note", types=True)["types"] == {"": "text"}

    daemon.client().put("note", "one\ntwo\n")
    holds(real, "\ufeffone\r\ntwo\r\n")
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o741
    with real.open("ab") as file:
        file.write(b"three\r\n")
    stores(daemon, "note", "one\ntwo\nthree\n")


def test_json_merges_by_key_and_keeps_its_layout(daemon, tmp_path):
    path = tmp_path / "settings.json"
    path.write_text('{\n\t"zoom": 1,\n\t"fonts": ["a"]\n}\n')
    once(daemon, "settings", path)
    daemon.client().put("settings", {"zoom": 1, "fonts": ["a", "b"]})
    path.write_text('{\n\t"zoom": 2,\n\t"fonts": ["a"]\n}\n')
    once(daemon, "settings", path)
    assert path.read_text() == '{\n\t"zoom": 2,\n\t"fonts": ["a", "b"]\n}\n'

    daemon.client().put("settings", 3, path="/zoom")
    path.write_text(path.read_text().replace("2", "4"))
    messages = once(daemon, "settings", path)
    [conflict] = daemon.client().conflicts("settings")
    assert {rival["value"] for rival in conflict["values"]} == {3, 4}
    assert json.loads(path.read_text()) == daemon.client().get("settings")
    assert "crdtd conflicts" in messages


def test_stale_buffers_do_not_erase_remote_edits(daemon, mirror, note):
    running = mirror(daemon, "note", note)
    daemon.client().put("note", THEIRS)
    holds(note, THEIRS)

    note.write_text(OURS)
    holds(note, BOTH)
    running.says("merged back in")
    note.write_text("Draft\n" + OURS)  # the editor has still not reloaded
    holds(note, "Draft\n" + BOTH)
    assert displaced(note) == []

    note.write_text("Draft\n" + OURS)  # no edit of its own: this may be an undo
    stores(daemon, "note", "Draft\n" + OURS)
    running.says("The displaced text is in note.md.displaced-")
    assert displaced(note) == ["Draft\n" + BOTH]


def test_a_second_editor_with_an_older_buffer_leaves_a_copy(daemon, note):
    once(daemon, "note", note)
    daemon.client().put("note", THEIRS)
    once(daemon, "note", note)
    note.write_text(THEIRS + "Appended.\n")
    once(daemon, "note", note)
    note.write_text(OURS)
    assert "displaced" in once(daemon, "note", note)
    assert displaced(note) == [THEIRS + "Appended.\n"]


def test_bad_files_pause_and_empty_nothing(daemon, mirror, note):
    running = mirror(daemon, "note", note)
    note.write_bytes(b"\x89PNG\0")
    running.says("is binary")
    note.write_bytes(b"")
    running.says("is empty")
    note.unlink()
    running.says("is missing")
    with note.open("w") as file:
        file.write(OURS[:10])
        file.flush()
        running.says("is open for writing")
        assert daemon.client().get("note") == TEXT
        daemon.client().put("note", THEIRS)
        file.write(OURS[10:])
    holds(note, BOTH)
    running.says("no longer paused")


def test_a_first_run_with_different_content_needs_keep(daemon, note, tmp_path):
    daemon.client().put("note", THEIRS, type="text")
    refused = daemon.cli("mirror", "note", note, check=False)
    assert refused.returncode == 1 and "--keep file or --keep doc" in refused.stderr
    assert (note.read_text(), daemon.client().get("note")) == (TEXT, THEIRS)

    once(daemon, "note", note, "--keep", "doc")
    assert (note.read_text(), displaced(note)) == (THEIRS, [TEXT])

    (tmp_path / "other.md").write_text(OURS)
    once(daemon, "note", tmp_path / "other.md", "--keep", "file")
    assert daemon.client().get("note") == OURS


def test_files_mirrored_before_pairing(cluster, mirror, tmp_path):
    laptop, desktop = cluster.start(), cluster.start()
    for daemon in (laptop, desktop):
        (tmp_path / daemon.name).mkdir()
        (tmp_path / daemon.name / "same.md").write_text(TEXT)
        (tmp_path / daemon.name / "unlike.md").write_text(daemon.name)
        mirror(daemon, "notes", tmp_path / daemon.name)
    laptop.pair(desktop, merge=True)
    cluster.settle()

    (tmp_path / desktop.name / "same.md").write_text(OURS)
    holds(tmp_path / laptop.name / "same.md", OURS)
    winner = laptop.client().get("notes/unlike.md")
    [loser] = {laptop.name, desktop.name} - {winner}
    holds(tmp_path / loser / "unlike.md", winner)
    assert displaced(tmp_path / loser / "unlike.md") == [loser]
    assert [conflict["doc"] for conflict in laptop.client().conflicts()] == ["notes/unlike.md"]


def test_a_deleted_document_leaves_its_file_until_a_save_brings_it_back(daemon, mirror, note):
    running = mirror(daemon, "note", note)
    daemon.client().delete("note")
    running.says("has lost its document")
    assert note.read_text() == TEXT
    note.write_text(OURS)
    stores(daemon, "note", OURS)


def test_a_mirror_runs_only_once_and_rests_when_nothing_changes(daemon, mirror, note):
    running = mirror(daemon, "note", note)
    assert "already running" in once(daemon, "note", note, status=1)

    def traces():
        paths = [note, *(daemon.home / "mirrors").iterdir()]
        return [os.stat(path).st_mtime_ns for path in paths], daemon.client().read("note")

    before = traces()
    time.sleep(1.5)  # longer than any of its timers
    assert traces() == before
    assert running.log.count("\n") == 1
    running.stop()


def test_a_resting_mirror_is_never_woken(daemon, mirror, note):
    tasks = Path(f"/proc/{mirror(daemon, 'note', note).process.pid}/task")

    def wakings():
        lines = (
            line for task in tasks.iterdir() for line in (task / "status").read_text().split("\n")
        )
        return [line for line in lines if "ctxt_switches" in line]

    def sleeps():  # files that come and go in a folder above do wake it
        before = wakings()
        time.sleep(0.2)
        return wakings() == before

    eventually(sleeps, timeout=60)


def test_the_file_is_followed_when_a_link_or_folder_on_the_way_changes(daemon, mirror, tmp_path):
    for name in "one", "two":
        (tmp_path / name / "in").mkdir(parents=True)
        (tmp_path / name / "in" / "note.md").write_text(name)
    (tmp_path / "current").symlink_to("one")
    (tmp_path / "link.md").symlink_to("current/in/note.md")
    running = mirror(daemon, "note", tmp_path / "link.md")
    (tmp_path / "next").symlink_to("two")
    (tmp_path / "next").replace(tmp_path / "current")
    stores(daemon, "note", "two")
    shutil.rmtree(tmp_path / "two")
    running.says("is missing")
    (tmp_path / "one").rename(tmp_path / "two")
    stores(daemon, "note", "one")
    (tmp_path / "two" / "in" / "note.md").write_text("one more")
    stores(daemon, "note", "one more")


def test_a_small_change_to_a_long_text_sends_little(pair, mirror, note, tmp_path):
    laptop, desktop = pair
    text = "".join(f"Line {number} of a long 🐋 story.\n" for number in range(10_000))
    note.write_text(text)
    other = tmp_path / "other.md"
    mirror(laptop, "note", note)
    mirror(desktop, "note", other)
    holds(other, text)

    def sent():
        return laptop.call("status")["peers"][0]["bytes_sent"]

    for number, (source, copy) in enumerate([(note, other), (other, note), (note, other)]):
        before = sent()
        text = text.replace(f"Line {number} of", "A page of").replace(f"Line 900{number} ", "")
        source.write_text(text)
        holds(copy, text)
        assert sent() - before < 2000


def test_a_readers_edit_stays_in_its_file(cluster, note):
    author, reader = cluster.start(), cluster.start()
    author.client().put("note", TEXT, type="text")
    author.pair(reader, role="reader")
    cluster.settle()
    once(reader, "note", note)
    note.write_text(OURS)
    assert "may not write" in once(reader, "note", note, status=1)
    once(reader, "note", note, "--keep", "doc")
    assert (note.read_text(), displaced(note)) == (TEXT, [OURS])


def test_a_buffer_loaded_during_a_burst_of_remote_edits_is_merged(daemon, mirror, note):
    mirror(daemon, "note", note)
    client, text = daemon.client(), TEXT
    for number in range(20):
        loaded, text = text, text + f"Item{number}\n"
        client.put("note", text)
        holds(note, text)
        if number < 18:
            time.sleep(0.05)  # so that the loaded content is the shortest-lived
    note.write_text("Draft\n" + loaded)
    holds(note, "Draft\n" + text)
    assert displaced(note) == []


@pytest.mark.parametrize("empty", [0, 1])
def test_an_empty_file_made_elsewhere_empties_nothing(cluster, pair, tmp_path, empty):
    cluster.partition([pair[0]])
    sides = [(device, tmp_path / f"{device.name}.md") for device in pair]
    for index, (device, path) in enumerate(sides):
        path.write_text("" if index == empty else TEXT)
        once(device, "note", path)
    cluster.heal()
    for device, path in (sides[1 - empty], sides[empty]):
        cluster.settle()
        once(device, "note", path)
        assert path.read_text() == TEXT and not displaced(path)


def test_a_stale_buffer_does_not_erase_regrouped_json(daemon, tmp_path):
    path = tmp_path / "board.json"
    path.write_text('{"columns": [[1], [2, 3]], "size": 1}')
    once(daemon, "board", path)
    daemon.call("put", doc="board", value={"columns": [[1, 2], [3]], "size": 1})
    once(daemon, "board", path)
    path.write_text('{"columns": [[1], [2, 3]], "size": 2}')
    once(daemon, "board", path)
    assert json.loads(path.read_text()) == {"columns": [[1, 2], [3]], "size": 2}


def test_a_link_named_json_is_mirrored_as_json(daemon, tmp_path):
    (tmp_path / "settings.laptop").write_text('{"size": 1}')
    (tmp_path / "settings.json").symlink_to("settings.laptop")
    once(daemon, "settings", tmp_path / "settings.json")
    assert daemon.call("get", doc="settings")["value"] == {"size": 1}
