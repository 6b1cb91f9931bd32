"""A document whose right content follows from the merge rules alone, with no lattice code.

Every transaction leaves a receipt, and every value is a character that is written only once.
A value is there unless someone removed it, and then still if an edit of it was unseen by all its
removers. What a box holds is there only while the box is.
"""

from dataclasses import dataclass, field

DOC = "ledger"
_FIRST_TOKEN = 0x4E00
_KEYS = "ab"


@dataclass
class Receipt:
    saw: set
    ops: list = field(default_factory=list)
    writes: dict = field(default_factory=dict)
    """Each new value, with the box that it is in, if any."""
    removes: set = field(default_factory=set)
    touches: set = field(default_factory=set)
    adds: int = 0


def tokens_in(value):
    """Return the values in a JSON value, with their repeats."""
    if isinstance(value, str):
        return [character for character in value if ord(character) >= _FIRST_TOKEN]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [token for item in items for token in tokens_in(item)]


class Ledger:
    def __init__(self, rng):
        self._rng = rng
        self.receipts = {}
        self._tokens = 0

    def plan(self, value, conflicts, count):
        """Return `count` transactions on different parts of what a client has read."""
        rivals = {c["path"]: [rival["value"] for rival in c["values"]] for c in conflicts}
        parts = [self._key, self._box, self._box, self._list, self._text, self._set, self._count]
        plans = []
        for part in dict.fromkeys(self._rng.sample(parts, count)):
            name, receipt = f"r{len(self.receipts)}", Receipt(set(value.get("receipts", ())))
            part(receipt, value, rivals)
            receipt.ops.append({"op": "add", "path": f"/receipts/{name}", "value": True})
            self.receipts[name] = receipt
            plans.append((name, receipt.ops))
        return plans

    def _new(self, receipt, box=None):
        self._tokens += 1
        receipt.writes[token := chr(_FIRST_TOKEN + self._tokens)] = box
        return token

    def _replace(self, receipt, path, old, make):
        if old and self._rng.random() < 0.5:
            receipt.ops.append({"op": "remove", "path": path})
        else:
            receipt.ops.append({"op": "add", "path": path, "value": make()})

    def _key(self, receipt, value, rivals):
        key = self._rng.choice(_KEYS)
        old = value.get("keys", {}).get(key)
        receipt.removes.update(tokens_in(rivals.get(f"/keys/{key}", old)))
        self._replace(receipt, f"/keys/{key}", old, lambda: self._new(receipt))

    def _box(self, receipt, value, rivals):
        key = self._rng.choice(_KEYS)
        path, box = f"/boxes/{key}", value.get("boxes", {}).get(key)
        if not box or self._rng.random() < 0.4:
            receipt.removes.update(old["id"] for old in rivals.get(path, [box]) if old)
            self._replace(receipt, path, box, lambda: {"id": self._new(receipt), "in": {}})
            return
        receipt.touches.add(box["id"])
        if box["in"] and self._rng.random() < 0.3:
            receipt.removes.add(token := self._rng.choice(list(box["in"])))
            receipt.ops.append({"op": "remove", "path": f"{path}/in/{token}"})
        else:
            token = self._new(receipt, box["id"])
            receipt.ops.append({"op": "add", "path": f"{path}/in/{token}", "value": token})

    def _splice(self, receipt, path, old, join):
        at = self._rng.randint(0, len(old))
        gone = old[at : at + self._rng.choice([0, 0, 1, 3])]
        receipt.removes.update(gone)
        new = join(self._new(receipt) for _ in range(self._rng.randint(not gone, 3)))
        splice = {"op": "splice", "path": path, "at": at, "delete": len(gone), "insert": new}
        receipt.ops.append(splice)

    def _list(self, receipt, value, _):
        items = value.get("list", [])
        if len(items) > 1 and self._rng.random() < 0.4:
            old, new = self._rng.sample(range(len(items)), 2)
            receipt.touches.add(items[old])
            receipt.ops.append({"op": "move", "from": f"/list/{old}", "path": f"/list/{new}"})
        else:
            self._splice(receipt, "/list", items, list)

    def _text(self, receipt, value, _):
        self._splice(receipt, "/text", value.get("text", ""), "".join)

    def _set(self, receipt, value, _):
        op, members = "include", value.get("set")
        if not members or (roll := self._rng.random()) < 0.4:
            token = self._new(receipt)
        elif roll < 0.7:
            receipt.touches.add(token := self._rng.choice(members))
        else:
            op = "exclude"
            receipt.removes.add(token := self._rng.choice(members))
        receipt.ops.append({"op": op, "path": "/set", "value": token})

    def _count(self, receipt, value, _):
        receipt.adds = self._rng.randint(1, 1000)
        receipt.ops.append({"op": "incr", "path": "/count", "by": receipt.adds})

    def _present(self, value):
        return {name: self.receipts[name] for name in value.get("receipts", ())}

    def check_receipts(self, value):
        """Check that a value shows whole transactions, each once and after all that it saw."""
        present = self._present(value)
        for name, receipt in present.items():
            assert receipt.saw <= present.keys(), f"{name} is shown without what it had seen"
        total = sum(receipt.adds for receipt in present.values())
        assert value.get("count", 0) == total, f"the counter is {value.get('count')}, not {total}"

    def check_values(self, value, conflicts):
        """Check what is there and what is not. Without its conflicts, only winners can be seen."""
        shown, expected = tokens_in(value), _survivors(self._present(value))
        assert len(shown) == len(set(shown)), f"a value is in two places: {value}"
        assert not (back := set(shown) - expected), f"{back} came back, or came without a receipt"
        if conflicts is not None:
            losers = tokens_in([rival["value"] for c in conflicts for rival in c["values"][1:]])
            assert not (back := set(losers) - expected), f"{back} came back as a conflict"
            assert not (lost := expected - {*shown, *losers}), f"{lost} was lost"


def _survivors(present):
    boxes, seen_by_removers, edits = {}, {}, {}
    for name, receipt in present.items():
        boxes |= receipt.writes
        for token in receipt.removes:
            seen_by_removers.setdefault(token, set()).update(receipt.saw)
        for token in (*receipt.writes, *receipt.touches):
            edits.setdefault(token, set()).add(name)
    alive = {token for token in boxes if edits[token] - seen_by_removers.get(token, set())}
    return {token for token in alive if boxes[token] is None or boxes[token] in alive}
