import os
import select
import subprocess

import pytest

from tests.examples.desktop import EXAMPLES

NEEDS = ["node"]
TODO = ["node", EXAMPLES / "todo.mjs"]


def todo(daemon, *commands):
    """Run some commands, and return the last list that the program printed."""
    keys = "".join(f"{command}\n" for command in commands)
    shown = subprocess.check_output(TODO, input=keys, env=daemon.env, text=True, timeout=60)
    return shown.split("\n> ")[-2].split("\n\n")[-1].strip().split("\n")


@pytest.fixture(autouse=True)
def _three_items(devices, two):
    devices[0].client().put("todo", {"items": []})
    todo(devices[0], "add wash", "add cook 🍲", "add shop")
    two.settle()


def test_an_item_moved_here_and_ticked_there_is_both(devices, two):
    two.partition(devices[:1])
    todo(devices[0], "move 3 1", "rm 2", "rm 7", "move 1 9", "nonsense")
    todo(devices[1], "done 3", "add \x1b[2Jrest")
    two.heal()
    two.settle()
    for daemon in devices:
        assert todo(daemon) == ["1. [x] shop", "2. [ ] cook 🍲", "3. [ ] \ufffd[2Jrest"]


def test_a_half_typed_command_keeps_the_numbers_on_the_screen(devices, two):
    keyboard, terminal = os.openpty()

    def read_until(text):
        screen = b""
        while text.encode() not in screen:
            assert select.select([keyboard], [], [], 60)[0], screen
            screen += os.read(keyboard, 4096)

    app = subprocess.Popen(TODO, stdin=terminal, stdout=terminal, env=devices[0].env)
    try:
        read_until("3. [ ] shop")
        os.write(keyboard, b"done 1")
        read_until("done 1")
        first = {"op": "add", "path": "/items/0", "value": {"text": "new", "done": False}}
        devices[1].client().apply("todo", [first])
        two.settle()
        os.write(keyboard, b"\r")
        read_until("1. [ ] new\r\n2. [x] wash")
        devices[1].client().apply("todo", [{"op": "remove", "path": "/items/0"}])
        read_until("1. [x] wash")
    finally:
        app.kill()
        app.wait()
        os.close(keyboard)
        os.close(terminal)
