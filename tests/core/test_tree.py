"""The page tree against a dictionary."""

import random

import pytest

from crdtd.lattice import slots
from crdtd.store import columns, rewrite
from crdtd.store.database import Damaged, Database
from crdtd.store.page import MAX_ROWS
from crdtd.store.pages import Pages
from crdtd.store.tree import EMPTY, Tree

SECTIONS = [slots.qualify(doc, f"ema{obj}\0") for doc in ("a", "ab") for obj in "xy"]


def changed(tree, cells):
    return rewrite.rewrite(tree, [rewrite.change(*slot, cells[slot]) for slot in sorted(cells)])


def as_dict(tree):
    return {(section, key): cell for section, key, cell in tree.items("")}


@pytest.fixture
def empty():
    return Tree(Pages(Database(None)), EMPTY)


@pytest.mark.parametrize("seed", range(6))
def test_the_root_depends_on_content_and_not_on_history(seed, empty):
    rng = random.Random(seed)
    tree, model = empty, {}
    for step in range(1, 14):
        count = rng.choice([1, 5, 300, 4000])
        cells = {
            (rng.choice(SECTIONS), str(rng.randrange(3000))): (
                (step, 1, "v" * rng.choice([1] * 99 + [9000])),
            )
            for _ in range(count)
        }
        share = rng.choice([0, 0.01, 0.5, 1])
        cells |= {slot: () for slot in model if rng.random() < share}
        before, tree, old = tree, changed(tree, cells), model
        model = {slot: cell for slot, cell in (model | cells).items() if cell}
        assert as_dict(tree) == model
        assert all(tree.get(*slot) == cell for slot, cell in list(cells.items())[:50])
        keys = [str(key) for key in rng.sample(range(3100), rng.choice([3, 40, 2000]))]
        for section in SECTIONS:
            held = {key: model[section, key] for key in keys if (section, key) in model}
            assert tree.get_many(section, keys) == held
        assert tree.root == changed(empty, model).root
        differing = {slot for slot in cells if old.get(slot) != model.get(slot)}
        assert {row[:2] for row in before.diff(tree)} == differing
        prefix = slots.body_prefix("a")
        assert {row[:2] for row in before.diff(tree, prefix)} == {
            s for s in differing if s[0].startswith(prefix)
        }


@pytest.mark.parametrize(
    "column",
    [("",), ("", ""), ("a", ""), ("ab", "", "abcd"), ("a\0", "b"), ("\0", "😀"), ("a", 1), (b"a",)]
    + [tuple(f"{n:0{width}}" for n in range(count)) for width in (1, 3) for count in (20, 700)],
)
def test_a_column_reads_back_as_it_was_written(column):
    for stored in columns.split(*columns.fuse(column)), columns.Coded.of(column):
        assert tuple(stored) == column
        assert (len(stored), stored[0], stored[-1]) == (len(column), column[0], column[-1])
        for start, stop in (0, 0), (0, 1), (1, 19), (1, 600), (len(column), len(column)):
            assert tuple(stored[start:stop]) == column[start:stop]


def test_keys_that_never_end_a_page_meet_the_cap(empty):
    rows = ((SECTIONS[0], f"{n:05}", 1, 1, 0) for n in range(3 * MAX_ROWS))
    cells = {row[:2]: ((1, 1, 0),) for row in rows if not rewrite._ends_page(0, row)}
    tree = changed(empty, cells)
    assert max(len(leaf.keys) for leaf in tree.leaves_from("")) == MAX_ROWS
    first = min(cells)
    del cells[first]
    assert changed(tree, {first: ()}).root == changed(empty, cells).root


def test_one_change_rewrites_one_page_on_each_level(empty):
    tree = changed(empty, {(SECTIONS[0], str(n)): ((1, 1, n),) for n in range(30_000)})
    newer = changed(tree, {(SECTIONS[0], "777"): ((2, 1, 0),)})
    pages = tree.pages
    assert len(pages.reachable([newer.root]) - pages.reachable([tree.root])) == tree.height + 1


def test_a_page_that_fails_its_hash_is_damage_and_not_a_deletion():
    database = Database(None)
    tree = changed(
        Tree(Pages(database), EMPTY), {(SECTIONS[0], str(n)): ((1, 1, n),) for n in range(999)}
    )
    tree.pages.save()
    database.all("UPDATE pages SET data = (SELECT data FROM pages WHERE rowid = 2) WHERE rowid = 1")
    with pytest.raises(Damaged):
        as_dict(Tree(Pages(database), tree.root))
