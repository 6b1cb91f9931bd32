"""The slow, obvious model: a dictionary with a fact per element, read by brute force.

It has no runs, pages, indexes or increments, and shares no logic with the code it checks.
"""

import base64
import hashlib
import json
from collections import defaultdict

from crdtd.lattice.delta import Delta
from tests.histories import set_order

BLOCK = 1024
LINK, STAMPED, CLEARED = 0, 1, (2,)


def is_link(payload):
    return isinstance(payload, tuple) and payload[0] == LINK


def is_stamped(payload):
    return isinstance(payload, tuple) and payload[0] == STAMPED


class Model:
    def __init__(self, encoded_deltas):
        """The join of deltas: every fact that one adds and none retires."""
        facts, retired = {}, set()
        for delta in map(Delta.load, encoded_deltas):
            for section, key, (gone, added) in delta.edits():
                for counter, replica, *length in gone:
                    for step in range(*length or [1]):
                        retired.add((section, key, counter + step, replica))
                for fact in added:
                    for dot, payload in _elements(section, key, fact):
                        facts[section, key, *dot] = payload
        self.tables = defaultdict(lambda: defaultdict(list))
        for (section, key, *dot), payload in sorted(facts.items(), key=lambda item: item[0]):
            if (section, key, *dot) not in retired:
                self.tables[section[:-1]][key].append((tuple(dot), payload))
        self.placed = self._place_everything()
        self.conflicts = {}

    def _place_everything(self):
        options = {obj: facts[:1] for obj, facts in self.tables["o"].items()}
        for obj in [*self.tables["p"], *self.tables["m"]]:
            if obj[0] == "i":
                options[obj] = [((0, 0), tuple(obj[1:].split("#")))]
        for obj, facts in self.tables["p"].items():
            options[obj] = options[obj] + facts
        while cycle := _some_cycle({obj: facts[-1][1][0] for obj, facts in options.items()}):
            _, newest = max((options[obj][-1][0], obj) for obj in cycle if len(options[obj]) > 1)
            options[newest] = options[newest][:-1]
        return {obj: facts[-1] for obj, facts in options.items()}

    def _is_under(self, obj, ancestor):
        while obj and obj != ancestor:
            obj = self.placed[obj][1][0]
        return obj == ancestor

    def _floats(self, obj):
        graves = self.tables["d"].get(obj, [])
        if not graves and obj not in self.tables["p"]:
            return False
        listed = {dot for _, dots in graves for dot in dots}
        marked = self.tables["m"].items()
        return any(
            dot not in listed and self._is_under(other, obj)
            for other, marks in marked
            for dot, _ in marks
        )

    def _claims(self, obj, key, fallback=()):
        moved = self.tables["p"]
        facts = self.tables["e" + obj].get(key) or fallback
        claims = [
            (dot, payload)
            for dot, payload in facts
            if payload != CLEARED
            and (payload[1] if is_link(payload) else f"i{obj}#{key}") not in moved
        ]
        for other, (dot, (parent, at)) in sorted(self.placed.items()):
            if (parent, at) != (obj, key) or not self._floats(other):
                continue
            if other[0] != "i":
                claims.append((dot, (LINK, other)))
                continue
            home, position = other[1:].split("#")
            own = [f for f in self.tables["e" + home].get(position, []) if not is_link(f[1])]
            claims += own or self.tables["i" + home].get(position, [])[-1:]
        ranked = sorted(claims, key=lambda claim: claim[0], reverse=True)
        values = list({repr(payload): payload for _, payload in ranked}.values())
        latest = max(filter(is_stamped, values), key=lambda payload: payload[1], default=None)
        return [payload for payload in values if payload is latest or not is_stamped(payload)]

    def value(self):
        claims = self._claims("", "")
        return self._winner(claims, ()) if claims else None

    def _winner(self, claims, path):
        if len(claims) > 1 and path is not None:
            self.conflicts[path] = [self._read(payload, None) for payload in claims]
        return self._read(claims[0], path)

    def _read(self, payload, path):
        if isinstance(payload, bytes):
            return base64.b64encode(payload).decode()
        if not is_link(payload):
            return payload[2] if is_stamped(payload) else payload
        obj = payload[1]
        if obj[0] in "mM":
            return self._map(obj, path)
        if obj[0] in "lt":
            return self._sequence(obj, path)
        if obj[0] in "nN":
            cells = [*self.tables["i" + obj].values(), *self.tables["n" + obj].values()]
            return sum(cell[-1][1] for cell in cells)
        held = [(key, cell) for key, cell in self.tables["k" + obj].items() if _holds(obj, cell)]
        keys = (max(p for _, p in cell)[2] if obj[0] in "Spw" else key for key, cell in held)
        return sorted(map(json.loads, keys), key=set_order)

    def _map(self, obj, path):
        initial = self.tables["i" + obj]
        arrivals = [place[1] for _, place in self.placed.values() if place[0] == obj]
        result = {}
        for stored in {*self.tables["e" + obj], *initial, *arrivals}:
            key = stored
            if obj[0] == "M":
                key = stored[:-16]
                removals = ",".join(
                    "{}.{}".format(*dot) for dot, _ in self.tables["r" + obj].get(key, [])
                )
                if stored != key + hashlib.sha256(removals.encode()).hexdigest()[:16]:
                    continue
            if claims := self._claims(obj, stored, initial.get(stored, ())):
                result[key] = self._winner(claims, None if path is None else (*path, key))
        return result

    def _sequence(self, obj, path):
        content = defaultdict(list)
        for key, cell in self.tables["c" + obj].items():
            for dot, (position, element) in cell:
                if not any(
                    mask >> position % BLOCK & 1 for _, mask in self.tables["x" + obj].get(key, [])
                ):
                    content[position].append((dot, element))
        order = self._order(obj)
        if obj[0] == "t":
            return "".join(content[position][0][1] for position in order if content[position])
        items = []
        for position in order:
            if claims := self._claims(obj, f"{position:x}", content[position]):
                items.append(
                    self._winner(claims, None if path is None else (*path, str(len(items))))
                )
        return items

    def _order(self, obj):
        """Walk the position tree in order: the newest sibling stands nearest to its parent."""
        children = defaultdict(set)
        for cell in self.tables["a" + obj].values():
            for _, (position, hook) in cell:
                children[position - (hook >> 1), hook & 1].add(position)

        def oldest_first(parent, side):
            def age(position):
                continues = side and position == parent + 1
                return not continues, position >= 1 << 48, position % (1 << 48), position

            return sorted(children[parent, side], key=age)

        order, pending = [], [(0, False)]
        while pending:
            position, expanded = pending.pop()
            if expanded:
                order.append(position)
            else:
                pending += [(child, False) for child in oldest_first(position, 1)]
                pending.append((position, True))
                pending += [(child, False) for child in reversed(oldest_first(position, 0))]
        return order[1:]


def _elements(section, key, fact):
    if len(fact) == 3:
        yield fact[:2], fact[2]
        return
    counter, replica, offset, length, data = fact
    for step in range(length):
        element = data[step] if section[0] == "c" else 3 if step else data
        yield (counter + step, replica), (int(key, 16) * BLOCK + offset + step, element)


def _some_cycle(parents):
    for start in parents:
        walked = []
        while start and start not in walked:
            walked.append(start)
            start = parents[start]
        if start:
            return walked[walked.index(start) :]
    return None


def _holds(obj, cell):
    if obj[0] == "w":
        return max(payload for _, payload in cell)[1]
    return all(payload[1] for _, payload in cell)
