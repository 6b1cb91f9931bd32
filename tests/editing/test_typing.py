import asyncio
import itertools
import random
import select

import pytest
import trio

from crdtd.client import AsyncClient, Invalid, WrongType
from crdtd.client.editing import Cursor, TextBuffer
from tests.editing.editors import Editor, agree, named_client, pump_until, start

KEYS = "aab 😀😀é\b"  # few letters, so that a diff of two texts is always ambiguous


class Typist:
    """Types at one place, wherever the buffer's caret says that it is now."""

    def __init__(self, editor, at, rng):
        self.editor, self.rng, self.typed = editor, rng, ""
        editor.select(at)

    def strike(self):
        key = self.rng.choice(KEYS if self.typed else KEYS[:-1])
        self.typed = self.typed[:-1] if key == "\b" else self.typed + key
        self.editor.press(key)


@pytest.mark.parametrize(
    ("seed", "stop"),
    [(1, "stop"), (2, "kill")]
    + [pytest.param(seed, "kill", marks=pytest.mark.soak) for seed in range(3, 23)],
)
def test_two_people_type_in_one_paragraph_through_a_restart(devices, two, doc, seed, stop):
    rng = random.Random(seed)
    editors = start(devices, two, doc, "aa😀aa")
    left, right = Typist(editors[0], 1, rng), Typist(editors[1], 2, rng)

    def type_a_while(keys):
        for _ in range(keys):
            rng.choice([left, right]).strike()
            listening = [editor.client for editor in editors if rng.random() < 0.7]
            for client in select.select(listening, [], [], rng.choice([0, 0.002]))[0]:
                client.pump()

    type_a_while(300)
    getattr(devices[seed % 2], stop)()
    type_a_while(100)
    devices[seed % 2].start()
    type_a_while(300)
    expected = f"a{left.typed}a{right.typed}😀aa"
    agree(expected, *editors)
    assert [daemon.client().get(doc, "/body") for daemon in devices] == [expected] * 2
    assert [editor.widget for editor in editors] == [expected] * 2
    assert not editors[0].errors + editors[1].errors


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 11))]
)
def test_edits_anywhere_keep_the_order_that_their_authors_saw(devices, two, doc, seed):
    rng, letters = random.Random(seed), map(chr, itertools.count(0x1F300))
    editors = [*start(devices, two, doc, ""), Editor(devices[0], doc)]
    alive, views = set(), []
    for round_number in range(400):
        editor = rng.choice(editors)
        at = rng.randint(0, len(editor.text))
        erased = editor.text[at : at + rng.choice([0, 0, 1, 4])]
        typed = "".join(itertools.islice(letters, rng.choice([0, 1, 1, 5])))
        editor.splice(at, len(erased), typed)
        editor.widget, alive = editor.text, alive - set(erased) | set(typed)
        views.append(editor.text)
        for other in rng.sample(editors, 2):
            left_of_caret = other.text[other.caret - 1 : other.caret]
            select.select([other.client], [], [], 0.001)
            other.client.pump()
            if left_of_caret and left_of_caret in other.text:
                assert other.text[other.caret - 1] == left_of_caret
        if round_number == 200:
            devices[0].kill()
            devices[0].start()
    pump_until(lambda: all(set(editor.text) == alive for editor in editors), *editors)
    final = editors[0].text
    agree(final, *editors)
    assert len(final) == len(alive)
    for view in views:
        assert [c for c in view if c in alive] == sorted(alive & set(view), key=final.index)


def test_words_typed_at_the_same_spot_stay_whole(devices, two, doc):
    ada, bo = start(devices, two, doc, "<>")
    for editor in ada, bo:
        editor.select(1)
        editor.press("a")
    pump_until(lambda: ada.text == bo.text == "<aa>", ada, bo)
    ada.press("pple")
    bo.press("nt")
    pump_until(lambda: len(ada.text) == 10 and ada.text == bo.text, ada, bo)
    assert ada.text in ("<appleant>", "<antapple>")


def test_a_key_lands_where_it_was_typed_in_a_stale_view(devices, two, doc):
    ada, _ = start(devices, two, doc, "aaaa")
    devices[0].client().apply(doc, [{"op": "splice", "path": "/body", "at": 0, "insert": "aa"}])
    ada.select(2)
    ada.press("a")
    agree("a" * 7, ada)
    assert ada.caret == 5


@pytest.mark.parametrize("path", ["", "/a/body"])
def test_two_people_start_a_missing_text_apart(devices, two, doc, path):
    doc = f"{doc}{len(path)}"
    ada, bo = (Editor(daemon, doc, path) for daemon in devices)
    two.partition(devices[:1])
    ada.press("one ")
    bo.press("two ")
    pump_until(lambda: ada.settled and bo.settled, ada, bo)
    two.heal()
    pump_until(lambda: ada.text == bo.text, ada, bo)
    assert ada.text in ("one two ", "two one ")


def test_typing_outlasts_the_clients_patience(devices, two, doc):
    ada, bo = start(devices, two, doc, "<>", reconnect=0.05)
    devices[0].kill()
    ada.select(1)
    ada.press("kept")
    bo.press("also ")
    given_up = ada.client.pipeline.status()
    pump_until(lambda: given_up.done, ada, bo)
    ada.press(" too")
    devices[0].start()
    agree("also <kept too>", ada, bo)
    assert not ada.errors and ada.caret == len("also <kept too")


def test_typing_on_a_forgotten_base_is_merged(devices, two, doc):
    ada, _ = start(devices, two, doc, "one two three")
    ada.base = "1-00000bad"
    devices[0].client().put(doc, "zero one two three", path="/body")
    ada.select(7)
    ada.press("\b\b\b2!")
    agree("zero one 2! three", ada)
    assert not ada.errors and ada.widget == ada.text and ada.caret == 11


def test_a_refused_edit_is_handed_back(devices, doc):
    devices[0].client().put(doc, {"body": "plain"})
    ada = Editor(devices[0], doc)
    ada.press("ab")
    agree("plain", ada)
    [(error, unsaved)] = ada.errors
    assert (type(error), unsaved, ada.widget) == (WrongType, "abplain", "plain")


def test_typing_in_a_space_that_was_left_is_handed_back(devices):
    devices[0].cli("space", "create", "left")
    ada = Editor(devices[0], "left:note")
    ada.press("saved")
    agree("saved", ada)
    devices[0].call("space.leave", name="left", force=True)
    pump_until(lambda: not ada.client.connected, ada)
    ada.press(" or not")
    pump_until(lambda: ada.errors, ada)
    assert ada.closed and ada.errors[0][1] == "saved or not"


def test_bad_edits_change_nothing(devices, two, doc):
    ada, _ = start(devices, two, doc, "abc")
    for edit in (4, 0, "x"), (2, 2, ""), (-1, 0, "x"), (1, -1, ""), (0, 0, "\ud800"):
        with pytest.raises(Invalid):
            ada.splice(*edit)
    assert ada.text == "abc" and ada.settled
    with pytest.raises(Invalid, match="name="):
        TextBuffer(devices[0].client(), doc)
    with pytest.raises(Invalid, match="code points"):
        TextBuffer(named_client(devices[0], offsets="utf-16"), doc)
    with pytest.raises(Invalid, match="ready"):
        TextBuffer(ada.client, doc).type("early")


def test_a_widgets_whole_text_becomes_the_edit_at_its_caret(devices, two, doc):
    ada, _ = start(devices, two, doc, "aaaa")
    marker = ada.client.anchor(doc, "/body", 2)
    for text, caret, marker_at in ("aaaaa", 1, 3), ("aaaa", 4, 3), ("aaa", 0, 2), ("aaab", 0, 2):
        ada.update(text, caret)
        assert (ada.text, ada.caret) == (text, caret)
        assert ada.client.locate(doc, marker)["at"] == marker_at


def test_cursors_follow_the_text_and_leave_with_their_owner(devices, two, doc):
    ada, bo = start(devices, two, doc, "one 😀 two")

    def bo_sees(*selections):
        cursors = [Cursor("laptop", devices[0].id, *selection) for selection in selections]
        pump_until(lambda: bo.cursors == cursors, ada, bo)

    ada.select(9, 6)
    bo_sees((9, 6))
    bo.press("😀 ")
    assert bo.cursors[0][2:] == (11, 8)
    agree("😀 one 😀 two", ada, bo)
    ada.press("2")
    bo_sees((9, 9))
    devices[0].restart()
    ada.select(1)
    bo_sees((1, 1))
    ada.close()
    bo_sees()


def test_other_apps_presence_is_ignored(devices, two, doc):
    ada, bo = start(devices, two, doc, "text")
    for value in 7, {"name": "x", "selection": ["no anchor", "none"]}, {"name": 1}:
        devices[1].client().presence(doc, value)
    ada.select(2)
    pump_until(lambda: [cursor.at for cursor in bo.cursors] == [2], ada, bo)


@pytest.mark.parametrize("run", [trio.run, lambda main: asyncio.run(main())], ids=["trio", "aio"])
def test_buffers_work_under_async_clients(devices, doc, run):
    async def main():
        async with AsyncClient(devices[0].socket, name=doc) as client:
            async with TextBuffer(client, doc, "/body") as buffer:
                buffer.type("from a task")
                with devices[1].client().transaction(doc) as transaction:
                    transaction.splice("/body", 0, insert="!")
                await client.run_until(lambda: "!" in buffer.text)
                buffer.type(".")
            assert await client.get(doc, "/body") in ("from a task.!", "!from a task.")

    run(main)
