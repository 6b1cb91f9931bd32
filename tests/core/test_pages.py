"""One page: it reads back exactly, and a member's is either refused or safe to build on."""

import random
from contextlib import suppress
from hashlib import sha256

import pytest

from crdtd.lattice import encoding, slots
from crdtd.lattice.encoding import Malformed
from crdtd.store import rewrite
from crdtd.store.page import Page
from crdtd.store.vetting import vetted

MAP, TEXT, LIST = (slots.qualify("d", f"{table}ax\0") for table in ("em", "ct", "cl"))
ALIKE = [1, 1.0, True, 0, 0.0, -0.0, False, None, "", "\0", "1", "😀", b"", b"1", 1 << 70]
ODD = [*ALIKE, -1, 2, 1024, (), (0,), ((),), b"\0\0", ((0, 1, "x"),), ((0, 1, "x"), (2, 1, "y"))]


def page_of(cells):
    return Page.of(0, [rewrite.change(*slot, cells[slot]) for slot in sorted(cells)])


def cells_of(page):
    return {row[:2]: page.get(*row[:2]) for row in page.rows()}


def assert_reads_back(cells):
    page = vetted(*(encoded := page_of(cells).encode()))
    wanted = [cells[slot] for slot in sorted(cells)]
    assert repr(list(cells_of(page).values())) == repr(wanted)
    assert repr(page.cells(0, len(cells))) == repr(wanted)
    assert Page.of(0, page.rows()).encode() == encoded


def sealed(fields):
    plain = encoding.encode(fields)
    return sha256(plain).digest(), encoding.compress(plain)


@pytest.mark.parametrize("rows", [1, 2, 17, 257, 513, 1000])
def test_a_page_reads_back_exactly(rows):
    rng = random.Random(rows)
    for key in "{:04}", "{}", "{}\0", "é{:04}\0":
        for values in ALIKE, [""], ["", "a"], ["ab", "\0😀"], ["a", "b\0"]:
            cells = {
                (MAP, key.format(n)): ((n + 1, n + 1, rng.choice(values)),) for n in range(rows)
            }
            assert_reads_back(cells)
            cells[MAP, ""] = (1, 1, 1), (1, 2, True)
            cells[TEXT, "0"] = (9, 1, 5, 1, "\0"), (1, 2, 0, 2, "😀a")
            assert_reads_back(cells)
            assert_reads_back(cells | {(LIST, "0"): ((1, 1, 0, len(ALIKE), tuple(ALIKE)),)})


def variants(value):
    """Yield the value with one part replaced, dropped or doubled."""
    yield from ODD
    for index, part in enumerate(value) if type(value) is tuple else ():
        for parts in (), (part, part), *zip(variants(part)):
            yield *value[:index], *parts, *value[index + 1 :]


def packed_as_payload():
    fields = encoding.decode_unchecked(encoding.decompress(page_of(ONE_RUN).encode()[1]))
    return *fields[:9], 0, (((1,), (1,), (0,), (0,), ("ab",)),)


ONE_RUN = {(TEXT, "0"): ((1, 1, 0, 2, "ab"),)}
SAMPLES = [
    {(MAP, "a"): ((1, 1, "x"),), (MAP, "b"): ((2, 1, "y"),)},
    {(MAP, "a"): ((1, 1, "x"), (2, 1, "y"))},
    ONE_RUN | {(LIST, "0"): ((3, 1, 0, 1, (1,)),), (MAP, "a"): ((1, 1, "x"),)},
]


def test_whatever_passes_can_be_rewritten_down_to_each_fact():
    plains = (encoding.decompress(page_of(cells).encode()[1]) for cells in SAMPLES)
    passed = []
    for fields in *map(encoding.decode_unchecked, plains), packed_as_payload():
        for variant in variants(fields):
            with suppress(Malformed):
                passed.append(vetted(*sealed(variant)))
    assert len(passed) > 50
    for page in passed:
        page.summary(b""), page.is_covered_by({1: 1}), page.has_any_seen_by({1: 1})
        cells = cells_of(page)
        assert cells_of(vetted(*Page.of(0, page.rows()).encode())) == cells
        for slot, cell in cells.items():
            for fact in cell:
                assert_reads_back({slot: (fact,)})
