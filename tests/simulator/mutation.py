"""Changes CBOR where it hurts: inside its structure, through compression and nested encodings."""

from contextlib import suppress

from crdtd.lattice import encoding
from crdtd.lattice.encoding import Malformed

_ODD_VALUES = [
    *(None, True, 0, -1, 1, 2, 3, 255, 256, 1 << 31, (1 << 47) - 1, 1 << 63, 1 << 200, -(1 << 200)),
    *(1.0, float("nan"), "", "\0", "f" * 28, "😀", "\U0010ffff", b"", b"\0" * 32),
    *((), ((),), (0,), (2,), (0, ""), (1, 0, 0), (3, "", 0), {}, {"a": 1}),
]
_LETTERS = "mMltnNsSgpwiaecxkr0f#\0"


def _paths(value, path=()):
    yield path, value
    for index, item in enumerate(value) if type(value) is tuple else ():
        yield from _paths(item, (*path, index))


def replaced(value, path, new):
    if not path:
        return new
    index = path[0]
    return (*value[:index], replaced(value[index], path[1:], new), *value[index + 1 :])


class Mutator:
    def __init__(self, rng):
        self._rng = rng
        self._seen = {}
        """Parts of real data, by likeness. Swapping in one gets past most checks of form."""

    def learn(self, value):
        for _, part in _paths(value):
            self._seen.setdefault(_likeness(part), []).append(part)

    def encoded(self, data):
        if self._rng.random() < 0.1:
            return self._scramble(data)
        return encoding.encode(self.value(encoding.decode_unchecked(data)))

    def value(self, value):
        self.learn(value)
        original = value
        while value == original or self._rng.random() < 0.2:
            path, part = self._rng.choice(list(_paths(value)))
            value = replaced(value, path, self._part(part))
        return value

    def _part(self, part):
        rng = self._rng
        if (roll := rng.random()) < 0.15:
            return rng.choice(_ODD_VALUES)
        if roll < 0.6:
            return rng.choice(self._seen.get(_likeness(part), _ODD_VALUES))
        if type(part) is int:
            return rng.choice([part + 1, part - 1, part * 2, -part, part ^ 1 << rng.randrange(70)])
        if type(part) is bytes:
            return self._nested(part)
        if type(part) in (str, tuple) and part:
            at = rng.choice([0, 1, rng.randrange(len(part))])
            new = rng.choice(_LETTERS) if type(part) is str else (rng.choice(part),)
            return part[:at] + new * rng.choice([0, 1, 1]) + part[at + rng.choice([0, 1, 1]) :]
        return rng.choice(_ODD_VALUES)

    def _nested(self, data):
        with suppress(Malformed):
            return encoding.compress(self.encoded(encoding.decompress(data)))
        with suppress(Malformed, TypeError):
            return self.encoded(data)
        return self._scramble(data)

    def _scramble(self, data):
        at, noise = self._rng.randint(0, len(data)), self._rng.randbytes(1)
        return data[:at] + self._rng.choice([b"", noise + data[at:], noise + data[at + 1 :]])


def _likeness(part):
    if type(part) is tuple:
        return tuple(map(type, part[:4]))
    if type(part) is str:
        return len(part) > 10, part.endswith("\0")
    return type(part), type(part) is int and part.bit_length() // 32
