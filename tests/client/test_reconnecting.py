import select
import socket
import threading

import pytest

from crdtd.client import Client, ConnectionLost, DaemonUnreachable
from crdtd.testing import eventually

INCREMENT = [{"op": "incr", "path": "/n"}]


class Relay:
    """Stands before a daemon's socket, and can hang up instead of passing an answer on."""

    def __init__(self, daemon):
        self.path = daemon.home / "relay.sock"
        self.lose_next_answer = False
        self._daemon = daemon
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.path))
        self._listener.listen()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while True:
            try:
                app, _ = self._listener.accept()
            except OSError:
                return
            with app, socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(str(self._daemon.socket))
                self._forward(app, daemon)

    def _forward(self, app, daemon):
        while ready := select.select([app, daemon], [], [], 60)[0]:
            if ready[0] is daemon and self.lose_next_answer:
                self.lose_next_answer = False
                return
            if not (data := ready[0].recv(65536)):
                return
            (daemon if ready[0] is app else app).sendall(data)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self.path.unlink()


@pytest.fixture
def relay(shared):
    relay = Relay(shared)
    yield relay
    relay.close()


def test_a_named_client_repeats_a_write_whose_answer_was_lost_and_it_counts_once(relay, doc):
    for total in (1, 2):  # the second client takes up the numbering of the first
        with Client(relay.path, name="counter", timeout=60) as client:
            relay.lose_next_answer = True
            client.apply(doc, INCREMENT)
            assert not relay.lose_next_answer
            assert client.get(doc, "/n") == total


def test_a_named_client_repeats_a_deletion_whose_answer_was_lost(relay, doc):
    with Client(relay.path, name="deleter", timeout=60) as client:
        client.put(doc, {"n": 1})
        relay.lose_next_answer = True
        client.delete(doc)
        assert not relay.lose_next_answer
        assert client.list(doc)["docs"] == []


def test_a_named_client_repeats_a_revert_whose_answer_was_lost_and_it_counts_once(relay, doc):
    with Client(relay.path, name="undoer", timeout=60) as client:
        client.put(doc, {"title": "old"})
        version = client.put(doc, {"title": "new"})
        for _ in range(2):  # the second finds nothing to do, and still uses its number
            relay.lose_next_answer = True
            reply = client.pipeline.revert(doc, version)
            reply.result()
            assert reply.repeated and client.get(doc) == {"title": "old"}
        assert client.put(doc, {"title": "next"}).startswith(f"{int(version.split('-')[0]) + 3}-")


def test_an_unnamed_client_repeats_reads_but_never_writes(relay, doc):
    with Client(relay.path, timeout=60) as client:
        relay.lose_next_answer = True
        with pytest.raises(ConnectionLost, match="may or may not"):
            client.apply(doc, INCREMENT)
        client.run_until(lambda: client.connected)
        relay.lose_next_answer = True
        assert client.get(doc, "/n") == 1


def test_pipelined_writes_count_once_each_across_a_crash(daemon):
    client = daemon.client(name="counter")
    replies = [client.pipeline.apply("d", INCREMENT) for _ in range(5000)]
    replies[0].result()
    daemon.kill()
    daemon.start()
    client.flush()
    assert not any(reply.error for reply in replies)
    assert client.get("d", "/n") == 5000


def test_watches_and_presence_resume_after_a_restart(daemon):
    client, other = daemon.client(), daemon.client()
    client.put("d", {"a": 1, "n": 0})
    watch, everything = client.watch("d"), client.watch_prefix()
    other.presence("d", "here")
    client.run_until(lambda: watch.others)
    descriptor = client.fileno()
    daemon.restart()
    daemon.call("put", doc="d", path="/n", value=1)
    assert watch.next().ops == [{"op": "replace", "path": "/n", "value": 1}]
    assert everything.next().doc == "d"
    assert not watch.others
    other.status()
    client.run_until(lambda: watch.others)
    assert [presence.value for presence in watch.others.values()] == ["here"]
    assert client.fileno() == descriptor


def test_a_watch_that_cannot_resume_starts_over(daemon):
    client = daemon.client(name="app")
    client.put("d", {"old": 1})
    watch, everything = client.watch("d"), client.watch_prefix()
    daemon.stop()
    for store in (daemon.home / "spaces").iterdir():
        store.unlink()
    daemon.start()
    daemon.call("put", doc="d", value={"new": 1})
    assert watch.next().reset and watch.value == {"new": 1}
    assert everything.next().reset
    client.apply("d", INCREMENT)
    assert client.get("d", "/n") == 1


def test_requests_give_up_on_a_daemon_that_stays_away_but_the_client_recovers(daemon):
    client = daemon.client(name="app", reconnect=0.05)
    once = daemon.client(reconnect=0)
    daemon.stop()
    with pytest.raises(DaemonUnreachable, match="No daemon is listening"):
        client.apply("d", INCREMENT)
    with pytest.raises(DaemonUnreachable, match="closed the connection"):
        once.status()
    daemon.start()
    eventually(lambda: client.pump() or client.connected)
    client.apply("d", INCREMENT)
    assert client.get("d", "/n") == 1


def test_a_prefix_watch_cut_off_while_catching_up_misses_nothing_silently(daemon):
    watch = daemon.client().watch_prefix()
    with daemon.client() as writer:  # far more than the daemon buffers for one watcher
        for n in range(400):
            writer.pipeline.put(f"d{n}", {"text": "x" * 50_000})
    seen = set()
    while not (change := watch.next()).more:
        seen.add(change.doc)
    daemon.kill()
    daemon.start()
    while not change.reset and len(seen := seen | {change.doc}) < 400:
        change = watch.next()
    assert change.reset or len(seen) == 400


def test_writes_queued_while_away_follow_what_the_name_did_meanwhile(daemon):
    client = daemon.client(name="app")
    daemon.restart()
    daemon.client(name="app").apply("d", INCREMENT)
    client.apply("d", INCREMENT)
    assert client.get("d", "/n") == 2
