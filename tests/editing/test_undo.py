import random

import pytest

from crdtd.testing import eventually
from tests.editing.editors import Editor, agree, pump_until, start


def test_undo_takes_back_my_words_and_keeps_theirs(devices, two, doc):
    ada, bo = start(devices, two, doc, "")
    ada.press("one 😀wo")
    agree("one 😀wo", ada, bo)
    bo.select(5)
    bo.press("X")
    agree("one 😀Xwo", ada, bo)
    for command, text in (ada.undo, "one X"), (ada.undo, "X"), (ada.redo, "one X"):
        assert command()
        agree(text, ada, bo)
    assert ada.caret == 4 and ada.widget == "one X"
    assert ada.redo() and not ada.redo()
    agree("one 😀Xwo", ada, bo)
    assert not ada.errors


def test_commands_need_not_wait_for_answers(devices, doc):
    ada = Editor(devices[0], doc)
    ada.press("one two three")
    for command in ada.undo, ada.undo, ada.redo, ada.undo, ada.redo:
        assert command()
    agree("one two ", ada)
    assert not ada.errors


def test_undo_goes_back_through_a_deletion(devices, two, doc):
    ada, _ = start(devices, two, doc, "<>")
    ada.select(1)
    ada.press("word")
    agree("<word>", ada)
    ada.press("\b\b")
    steps = [(ada.undo, "<word>"), (ada.undo, "<>"), (ada.redo, "<word>"), (ada.redo, "<wo>")]
    for command, text in steps * 2:
        assert command()
        agree(text, ada)


def test_a_key_typed_during_an_undo_keeps_its_place(devices, two, doc):
    ada, _ = start(devices, two, doc, "<abcdefgh>")
    ada.press("gone")
    agree("gone<abcdefgh>", ada)
    ada.undo()
    ada.select(6)
    ada.press("!")
    agree("<a!bcdefgh>", ada)
    assert ada.caret == 3 and not ada.redo()


def test_a_write_whose_answer_was_lost_never_undoes_somebody_elses(devices, two, doc):
    ada, _ = start(devices, two, doc, "<>")
    other = devices[0].client()
    devices[0].freeze()
    ada.press("a")
    ada.client.pump()
    devices[0].thaw()
    eventually(lambda: other.get(doc, "/body") == "a<>")
    other.put(doc, "a<theirs>", path="/body")
    ada.client._link._lost()  # with the answer unread
    agree("a<theirs>", ada)
    ada.undo()
    pump_until(lambda: ada.settled, ada)
    assert other.get(doc, "/body").endswith("<theirs>")


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 9))]
)
def test_undoing_everything_retraces_my_texts_and_redoing_returns(devices, doc, seed):
    rng, ada = random.Random(seed), Editor(devices[0], doc)
    texts = {""}
    for _ in range(15):
        ada.select(rng.randint(0, len(ada.text)), rng.choice([None, len(ada.text) // 2]))
        for key in rng.choices("ab 😀\b", k=4):
            ada.press(key)
            texts.add(ada.text)
    for command, goal in [(ada.undo, ""), (ada.redo, ada.text)] * 2:
        while command():
            pump_until(lambda: ada.settled, ada)
            assert ada.text in texts
        agree(goal, ada)
    assert not ada.errors


def test_a_key_typed_while_the_first_word_is_undone_is_kept(devices, doc):
    ada = Editor(devices[0], doc)
    ada.press("first")
    agree("first", ada)
    ada.undo()
    ada.press("!")
    agree("!", ada)
