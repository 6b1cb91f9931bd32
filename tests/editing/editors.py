import select
import time
import uuid

from crdtd.client.editing import TextBuffer
from crdtd.testing.daemon import PATIENCE_SECONDS


def named_client(daemon, **options):
    return daemon.client(name=uuid.uuid4().hex, **options)


def pump_until(condition, *lives):
    """Be the event loop of several apps."""
    clients = [live.client for live in lives]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the editors never got there"
        for client in select.select(clients, [], [], 0.02)[0]:
            client.pump()


class Editor(TextBuffer):
    """A buffer with a pretend widget, which knows only its own edits and `on_change`."""

    def __init__(self, daemon, doc, path="/body", user=None, **options):
        client = named_client(daemon, **options)
        super().__init__(client, doc, path, user=user, on_change=self.patch, on_error=self.fail)
        self.widget, self.errors = "", []
        pump_until(lambda: self.ready, self)

    def press(self, keys):
        for key in keys:
            self.backspace() if key == "\b" else self.type(key)
            self.widget = self.text

    def patch(self, splices):
        for splice in splices:
            self.widget = splice.applied_to(self.widget)
        assert self.widget == self.text

    def fail(self, error, unsaved):
        self.errors.append((error, unsaved))


def agree(text, *editors):
    try:
        pump_until(lambda: all(e.settled and e.text == text for e in editors), *editors)
    finally:
        print([(editor.text, editor.errors) for editor in editors])


def start(devices, two, doc, text, **options):
    devices[0].client().put(doc, text, path="/body", type="text")
    two.settle()
    return [Editor(daemon, doc, user=daemon.name, **options) for daemon in devices]
