"""A reply is lost, and the daemons reconnect while the old socket is still half open."""

import random
import socket
import threading
import time
from contextlib import ExitStack, suppress

import pytest

from crdtd.testing import eventually
from tests.net.observing import alarms, arrives, read, write

MISSED_BYTES = 200_000
QUIET_SECONDS = 3  # longer than any retry of a pull


class Relay:
    """Passes connections on. The first to carry a large answer loses the rest of it, for good."""

    def __init__(self, port, resets):
        self.passed = 0
        self.lost_a_reply = threading.Event()
        self.old_socket_closed = threading.Event()
        self._target, self._resets = ("127.0.0.1", port), resets
        self._dead = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for sock in self._sockets:
            hang_up(sock)
            sock.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, callee = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += caller, callee
                for ends in (caller, callee), (callee, caller):
                    threading.Thread(
                        target=self._pass_on, args=(*ends, callee), daemon=True
                    ).start()

    def _pass_on(self, source, sink, callee):
        count = 0
        with suppress(OSError):
            while data := source.recv(4096):
                count += len(data)
                if source is callee and count > MISSED_BYTES // 4 and not self._dead:
                    self._dead = callee
                    if self._resets:
                        hang_up(sink)
                    self.lost_a_reply.set()
                if callee is not self._dead:
                    self.passed += len(data)
                    sink.sendall(data)
        if callee is not self._dead:
            hang_up(sink)
        elif source is callee:
            self.old_socket_closed.set()


def hang_up(sock):
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    "resets",
    [
        pytest.param(True, id="caller is reset"),
        pytest.param(False, id="neither is told", marks=pytest.mark.soak),
    ],
)
def test_they_converge_and_go_quiet(cluster, pair, resets):
    a, b = pair
    b.stop()
    cluster.partition([a])  # so the relay is the only way
    missed = random.Random(0).randbytes(MISSED_BYTES).hex()
    write(a, "missed", missed)
    with ExitStack() as stack:
        stack.callback((relay := Relay(a.port, resets)).close)
        b.config["peer"] = [relay.address]
        b.start()
        assert relay.lost_a_reply.wait(60)
        write(a, "from a")
        write(b, "from b")
        for daemon in pair:
            arrives(daemon, "missed", "from a", "from b")
        cluster.settle()
        assert read(a) == read(b) == {"missed": missed, "from a": True, "from b": True}
        assert relay.old_socket_closed.wait(60)

        def is_quiet():
            before = relay.passed
            time.sleep(QUIET_SECONDS)
            return relay.passed == before

        eventually(is_quiet, "the traffic to stop", timeout=20)
        assert relay.passed < 2 * MISSED_BYTES, "what was missed came more than once"
        assert not alarms(a) | alarms(b)
