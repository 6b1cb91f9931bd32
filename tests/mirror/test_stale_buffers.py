"""Editors that hold a buffer while the file moves on. Each step is one pass of a real mirror."""

import contextlib
import random
import time

import pytest

from crdtd.mirror.runner import Mirror
from crdtd.mirror.state import State
from crdtd.mirror.targets import choose_target
from crdtd.testing import Daemon, eventually
from tests.mirror.conftest import displaced, holds

TEXT = "# Trip\n\nWe sail at dawn.\n\nBring warm coats.\n"
LONG = "A paragraph so long that nobody would type the same words without having read them first.\n"


@pytest.fixture(scope="module")
def shared():
    with Daemon() as daemon:
        yield daemon


class Note:
    def __init__(self, daemon, folder, state):
        self.path, self.doc = folder / "note.md", f"{folder.name}/note.md"
        self._client, self._state = daemon.client(), state
        self._target = choose_target(folder.name, str(folder))

    def sync(self, keep=None):
        Mirror(self._target, self._state, print, keep).run_once()
        return self.path.read_text()

    def arrives(self, text):
        self._client.put(self.doc, text, type="text")
        assert self.sync() == text
        return text

    def save(self, text):
        self.path.write_text(text)
        return self.sync()

    def keeps(self, word):
        return any(word in text for text in (self.path.read_text(), *displaced(self.path)))


@pytest.fixture
def note(shared, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CRDTD_SOCKET", str(shared.socket))
    with contextlib.closing(State(tmp_path_factory.mktemp("state") / "mirror.db")) as state:
        yield Note(shared, tmp_path, state)


def test_a_buffer_loaded_in_the_middle_of_long_remote_typing(note):
    text = note.save(TEXT)
    for number in range(30):
        text = note.arrives(text + (LONG.replace(" ", f"{number} ") if number % 2 else "Milk\n"))
        if number == 3:
            loaded = text
        time.sleep(0.1 if number in (0, 4) else 0)  # these two outlast the loaded one
    note.save("Draft\n" + loaded)
    assert any(text in kept for kept in (note.path.read_text(), *displaced(note.path)))


def test_a_second_editor_that_loaded_between_two_arrivals(note):
    note.save(TEXT)
    loaded = note.arrives(TEXT + LONG)
    note.save(note.arrives(loaded + "Milk\n") + "Tea\n")
    note.save("Draft\n" + loaded)
    assert note.keeps("Milk")


def test_two_stale_editors(note):
    note.save(TEXT)
    loaded = note.arrives(TEXT + LONG)
    note.arrives(loaded + "Milk\n")
    note.save("One\n" + TEXT)
    note.save("Two\n" + loaded)
    assert note.keeps("Milk")


def test_a_second_editor_that_saves_the_next_day(note, monkeypatch):
    note.save(TEXT)
    note.save(note.arrives(TEXT + "Milk\n") + "Tea\n")
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    note.save("Draft\n" + TEXT)
    assert note.keeps("Milk")


def test_a_new_file_that_was_also_created_elsewhere(note):
    note.arrives("Call the harbour\n")
    note.save("Buy rope\n")
    assert note.keeps("harbour")


def test_a_buffer_of_a_file_that_gave_way_to_its_document(note, shared):
    shared.client().put(note.doc, TEXT + "Milk\n", type="text")
    note.path.write_text(TEXT + "Tea\n")
    note.sync(keep="doc")
    note.save("Draft\n" + TEXT + "Tea\n")
    assert note.keeps("Milk")


def test_a_buffer_of_a_deleted_file_that_an_edit_brought_back(note):
    note.save(TEXT)
    note.path.unlink()
    note.arrives(TEXT + "Milk\n")
    note.save("Draft\n" + TEXT)
    assert note.keeps("Milk")


def test_ordinary_use_leaves_no_copies(note):
    text = note.save(note.arrives(TEXT).replace("dawn", "noon"))
    text = note.save(note.arrives(text + "- [ ] rope\n").replace("[ ]", "[x]"))
    text = note.save(note.arrives(text + LONG).replace("so long", "so lengthy"))
    note.save(text + "A draft, which is longer than all the rest, and is undone. " * 5)
    text = note.save(note.save(text) + "Done\n")
    text = note.save(text[: text.index("- [x]")] + "Done\n")
    assert (text, displaced(note.path)) == (TEXT.replace("dawn", "noon") + "Done\n", [])


def edit_at_random(note, seed):
    """Remote lines are never removed on purpose, so each must be in the file or in a copy."""
    rng, arrived = random.Random(seed), []
    buffers = [note.save(TEXT)] * 2

    def with_line(text):
        words = (f"{rng.getrandbits(24):x}" for _ in range(rng.choice([1, 1, 3, 20])))
        lines, line = text.splitlines(keepends=True), " ".join(words) + "\n"
        lines.insert(rng.randint(0, len(lines)), line)
        return "".join(lines), line

    for _ in range(25):
        editor, action = rng.randrange(2), rng.choice(["arrive", "arrive", "load", "load", "save"])
        if action == "load":
            buffers[editor] = note.path.read_text()
        elif action == "save":
            buffers[editor], _ = with_line(buffers[editor])
            note.save(buffers[editor])
            assert [line for line in arrived if not note.keeps(line.strip())] == []
        for _ in range(rng.choice([1, 1, 2, 20]) if action == "arrive" else 0):
            text, line = with_line(note.path.read_text())
            arrived.append(line)
            note.arrives(text)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 60))]
)
def test_two_editors_erase_no_remote_line(note, seed):
    edit_at_random(note, seed)


@pytest.mark.parametrize("name", ["note.md", "note.json"])
def test_the_state_forgets_deleted_text_in_a_space_without_history(cluster, mirror, tmp_path, name):
    daemon, path = cluster.start(base_window="1s"), tmp_path / name
    daemon.call("space.create", name="private", history=False)
    path.write_text('["SECRET-remote", "SECRET-local", "KEPT"]')
    (tmp_path / "gone.md").write_text("SECRET-file")
    running = mirror(daemon, "private:", tmp_path)

    def state():
        return b"".join(file.read_bytes() for file in (daemon.home / "mirrors").iterdir())

    (tmp_path / "gone.md").unlink()
    path.write_text('["SECRET-remote", "KEPT"]')
    running.says("and so is its document")
    new = ["KEPT", "arrived from elsewhere"]
    spelt = '["KEPT", "arrived from elsewhere"]'
    daemon.client().put(f"private:{name}", new if name.endswith("json") else spelt)
    holds(path, spelt)
    eventually(lambda: b"SECRET" not in state(), "the secrets to go")
    assert b"KEPT" in state()

    path.write_text('["mine", "KEPT"]')
    running.says("displaced")
    assert displaced(path) == [spelt]
