"""A private X display with notes windows on it, driven by real key presses."""

import os
import subprocess
import sys
from pathlib import Path

from crdtd.testing import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
WIDTH, HEIGHT, GAP = 620, 400, 16
# Without a key for it, xdotool maps one for a moment only, which a busy app can miss.
KEYMAP = """xkb_keymap {
    xkb_keycodes { include "evdev" };
    xkb_types { include "complete" };
    xkb_compat { include "complete" };
    xkb_symbols { include "pc+us" key <FK13> { [ U1F600 ] }; };
};"""


class Desktop:
    def __init__(self, folder):
        self.folder = folder
        size = f"{2 * WIDTH + 3 * GAP}x{HEIGHT + 2 * GAP}x24"
        options = ["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-fbdir", folder]
        server = subprocess.Popen(["Xvfb", *options, "-screen", "0", size], stdout=subprocess.PIPE)
        self.processes = [server]
        self.env = {"DISPLAY": f":{int(server.stdout.readline())}", "LC_ALL": "C.UTF-8"}
        subprocess.run(
            ["xkbcomp", "-w0", "-", self.env["DISPLAY"]], input=KEYMAP.encode(), check=True
        )

    @property
    def errors(self):
        return (self.folder / "errors").read_text()

    def open(self, daemon):
        """Start the app beside any other, and return its window."""
        left = GAP + (WIDTH + GAP) * (len(self.processes) - 1)
        geometry = f"--geometry={WIDTH}x{HEIGHT}+{left}+{GAP}"
        with (self.folder / "errors").open("a") as errors:
            command = [sys.executable, EXAMPLES / "notes/notes.py", geometry]
            self.processes += [subprocess.Popen(command, env=daemon.env | self.env, stderr=errors)]
        search = "search", "--onlyvisible", "--name", f"Notes: {daemon.name}"
        return eventually(lambda: self.xdotool(*search), "the app's window")

    def press(self, window, *keys):
        self.xdotool("windowfocus", "--sync", window, "key", *keys)

    def type(self, window, text):
        self.xdotool("windowfocus", "--sync", window, "type", text.replace("\n", "\r"))

    def shows(self, colour):
        """Tell whether a run of pixels has this colour."""
        pixel = bytes.fromhex(colour.removeprefix("#"))[::-1] + b"\0"
        return pixel * 8 in (self.folder / "Xvfb_screen0").read_bytes()

    def xdotool(self, *args):
        options = {"env": os.environ | self.env, "capture_output": True, "text": True}
        return subprocess.run(["xdotool", *args], **options, timeout=60).stdout.strip()

    def close(self):
        for process in reversed(self.processes):
            process.terminate()
            process.communicate()
