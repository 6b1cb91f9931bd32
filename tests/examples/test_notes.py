import pytest

from crdtd.testing import eventually
from tests.examples.desktop import Desktop

pytest.importorskip("tkinter", exc_type=ImportError)
NEEDS = ["Xvfb", "xdotool", "xkbcomp"]
LAPTOPS_CURSOR, CONFLICT_BAR = "#7c3aed", "#fef3c7"


@pytest.fixture
def desktop(tmp_path):
    desktop = Desktop(tmp_path)
    yield desktop
    errors = desktop.errors
    desktop.close()
    assert not errors


def test_two_windows_share_a_note(devices, two, desktop):
    left, right = (desktop.open(daemon) for daemon in devices)
    clients = [daemon.client() for daemon in devices]

    def holds(path, value):
        def everywhere():
            found = [client.list("notes/", path=path)["docs"] for client in clients]
            return all([note.get("value") for note in notes] == [value] for notes in found)

        eventually(everywhere, f"{path} to be {value!r}")

    desktop.press(left, "ctrl+n")
    eventually(lambda: desktop.shows(LAPTOPS_CURSOR), "the other window to draw the cursor")
    desktop.type(left, "Trip\nBook 😀 train")
    holds("/title", "Trip")
    holds("/body", "Book 😀 train")

    devices[1].stop()
    desktop.type(right, "\nPack. ")
    desktop.type(left, " now")
    devices[1].start()
    holds("/body", "Pack. Book 😀 train now")
    desktop.press(left, "ctrl+z")
    holds("/body", "Pack. Book 😀 train ")
    desktop.press(left, "ctrl+shift+z")
    holds("/body", "Pack. Book 😀 train now")

    doc = clients[0].list("notes/")["docs"][0]["doc"]
    two.partition(devices[:1])
    for client, title in zip(clients, ["Lisbon", "Porto"], strict=True):
        client.put(doc, title, path="/title")
    two.heal()
    two.settle()
    loser = clients[0].conflicts(doc)[0]["values"][1]["value"]
    eventually(lambda: desktop.shows(CONFLICT_BAR), "the conflict to show")
    eventually(lambda: desktop.press(right, "alt+2") or not clients[1].conflicts(doc))
    holds("/title", loser)
    eventually(lambda: not desktop.shows(CONFLICT_BAR), "the conflict to go from both windows")

    clients[0].delete(doc)
    eventually(lambda: not desktop.shows(LAPTOPS_CURSOR), "the note to close")
