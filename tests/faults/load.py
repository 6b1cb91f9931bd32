"""A writer that remembers what was acknowledged, and the check that all of it is there."""

from contextlib import suppress

from crdtd.client import Client
from crdtd.errors import CrdtdError, NotFound


class Ledger:
    """Each transaction counts one up, adds a key and types a letter, so a torn one would show."""

    def __init__(self, daemon, doc):
        self.daemon, self.doc = daemon, doc
        self.acknowledged = set()
        self.sent = 0

    def _send(self, client, filler=0):
        self.sent += 1
        key = str(self.sent)
        value = {str(n): n for n in range(filler)} if filler else 0
        ops = [
            {"op": "incr", "path": "/count"},
            {"op": "add", "path": f"/keys/{key}", "value": value},
            {"op": "splice", "path": "/text", "at": 0, "insert": "x"},
        ]
        return key, client.pipeline.apply(self.doc, ops, parents=True)

    def write(self, rng, until=lambda: False, rounds=1 << 30):
        """Write singly, in bursts and in bulk. Returns the error that ended it, if any."""
        replies, failure = [], None
        try:
            with Client(self.daemon.socket, reconnect=0, timeout=60) as client:
                for _ in range(rounds):
                    for _ in range(rng.choice([1, 1, 1, 5, 40])):
                        replies.append(self._send(client, 6000 if rng.random() < 0.002 else 0))
                    if rng.random() < 0.1:
                        client.status()  # forces a checkpoint
                    replies[-1][1].result()
                    if until():
                        break
        except CrdtdError as error:
            failure = error
        self.acknowledged |= {key for key, reply in replies if reply.done and not reply.error}
        return failure

    def check(self, daemon=None):
        """Returns the keys that are there."""
        value = {"count": 0, "keys": {}, "text": ""}
        with suppress(NotFound):
            value = (daemon or self.daemon).call("get", doc=self.doc)["value"]
        assert not self.acknowledged - value["keys"].keys(), "acknowledged writes are lost"
        assert value["count"] == len(value["keys"]) == len(value["text"]), "a transaction is torn"
        return set(value["keys"])
