import os

import pytest

from crdtd.mirror import files
from crdtd.mirror.errors import Busy, Paused


@pytest.fixture
def path(tmp_path):
    (tmp_path / "note").write_bytes(b"old")
    return tmp_path / "note"


def save_in_place(path):
    path.write_bytes(b"saved")


def save_by_rename(path):
    path.with_name("next").write_bytes(b"saved")
    path.with_name("next").rename(path)


def just_before_the_exchange(monkeypatch, action):
    rename = files._rename

    def late(*arguments):
        monkeypatch.undo()
        action()
        rename(*arguments)

    monkeypatch.setattr(files, "_rename", late)


def test_a_file_that_is_open_for_writing_is_not_read(path):
    with path.open("wb") as file:
        file.write(b"half")
        file.flush()
        with pytest.raises(Busy):
            files.read(path)
    assert files.read(path) == b"half"


def test_a_pipe_is_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Paused, match="not a regular file"):
        files.read(tmp_path / "pipe")


@pytest.mark.parametrize("save", [save_in_place, save_by_rename])
def test_a_save_between_the_check_and_the_write_survives(path, monkeypatch, save):
    files.prepare(path, b"remote")
    just_before_the_exchange(monkeypatch, lambda: save(path))
    assert not files.swap(path, b"old")
    assert path.read_bytes() == b"saved"


def test_a_writer_that_opened_the_file_just_before_the_write_keeps_it(path, monkeypatch):
    opened = []
    files.prepare(path, b"remote")
    just_before_the_exchange(monkeypatch, lambda: opened.append(path.open("ab")))
    assert not files.swap(path, b"old")
    with opened[0] as file:
        file.write(b" and more")
    assert path.read_bytes() == b"old and more"


def test_creating_a_file_never_replaces_one(path):
    with pytest.raises(Busy):
        files.create(path, b"remote")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_each_displaced_content_gets_one_copy(path):
    first, second, again = (files.write_aside(data, path) for data in (b"1", b"2", b"1"))
    assert (first.read_bytes(), second.read_bytes(), again) == (b"1", b"2", first)
