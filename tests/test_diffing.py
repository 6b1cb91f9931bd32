import random
from itertools import pairwise

import pytest

from crdtd.diffing import sequence_edits, text_edits


def checked(differ, old, new):
    """Return the edits, once sure that they are well formed and give `new`."""
    edits = differ(old, new)
    i = j = 0
    for old_start, old_end, new_start, new_end in edits:
        assert i <= old_start <= old_end <= len(old) and j <= new_start <= new_end <= len(new)
        assert old_start < old_end or new_start < new_end
        assert old[i:old_start] == new[j:new_start]
        i, j = old_end, new_end
    assert old[i:] == new[j:]
    assert all(first[1] < second[0] for first, second in pairwise(edits))
    return edits


def cost(edits):
    return sum(b - a + d - c for a, b, c, d in edits)


def least_cost(old, new):
    row = [0] * (len(new) + 1)
    for item in old:
        above, row = row, [0]
        for j, other in enumerate(new):
            row.append(above[j] + 1 if item == other else max(above[j + 1], row[j]))
    return len(old) + len(new) - 2 * row[-1]


def mutated(rng, items, changes, fresh):
    items = list(items)
    for _ in range(changes):
        at = rng.randrange(len(items) + 1)
        items[at : at + rng.randrange(2)] = [fresh() for _ in range(rng.randrange(2))]
    return items


def prose(rng, words):
    vocabulary = ["".join(rng.choices("etaoinshr", k=rng.randint(1, 8))) for _ in range(3000)]
    chosen = rng.choices(vocabulary, [1 / rank for rank in range(1, 3001)], k=words)
    return [word + rng.choices([" ", ", ", "\n", ".\n\n"], [80, 8, 10, 2])[0] for word in chosen]


def test_short_sequences_get_the_least_change():
    for seed in range(1500):
        rng = random.Random(seed)
        alphabet = range(rng.choice([1, 2, 4, 30]))
        old, new = (rng.choices(alphabet, k=rng.randrange(25)) for _ in range(2))
        assert cost(checked(sequence_edits, old, new)) == least_cost(old, new), seed


@pytest.mark.parametrize("distinct", [1, 2, 10, 1000, 10**9])
@pytest.mark.parametrize("changes", [2, 300])
def test_long_sequences_cost_about_what_was_changed(distinct, changes):
    rng = random.Random(distinct + changes)
    old = [rng.randrange(distinct) for _ in range(20_000)]
    new = mutated(rng, old, changes, lambda: rng.randrange(distinct + 1))
    assert cost(checked(sequence_edits, old, new)) <= 2 * changes


def test_a_long_insertion_among_few_distinct_items_is_found():
    rng = random.Random(1)
    old = rng.choices(range(3), k=20_000)
    new = [7, *old[:9000], *rng.choices(range(3), k=5000), *old[9000:], 7]
    assert cost(checked(sequence_edits, old, new)) == 5002


def test_one_item_moved_across_equal_ones_leaves_them_alone():
    zeros = [0] * 20_000
    assert cost(checked(sequence_edits, ["x", *zeros], [*zeros, "x"])) == 2


def test_shuffled_reversed_and_unrelated_sequences():
    old = list(range(20_000))
    checked(sequence_edits, old, random.Random(1).sample(old, len(old)))
    assert cost(checked(sequence_edits, old, old[::-1])) == 2 * len(old) - 2
    assert sequence_edits(old, [-1 - item for item in old]) == [(0, 20_000, 0, 20_000)]
    assert sequence_edits(tuple(old), old) == []


def test_comparisons_grow_linearly():
    class Counted(int):
        uses = 0

        def __hash__(self):
            Counted.uses += 1
            return int(self)

    def uses(length):
        rng = random.Random(length)
        Counted.uses = 0
        sequence_edits(*([Counted(rng.randrange(4)) for _ in range(length)] for _ in range(2)))
        return Counted.uses

    assert uses(20_000) < 6 * uses(5000)


def test_any_two_texts_give_valid_edits():
    pieces = [
        "a",
        "b",
        "the",
        " ",
        "  ",
        "\n",
        "\n\n",
        "\r\n",
        ".",
        "é",
        "😀",
        "語",
        "\x1c",
        "f" * 70,
    ]
    for seed in range(4000):
        rng = random.Random(seed)
        old = rng.choices(pieces, k=rng.randrange(30))
        new = mutated(rng, old, rng.choice([1, 3, 40]), lambda rng=rng: rng.choice(pieces))
        checked(text_edits, "".join(old), "".join(new))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("hello world", "hello brave world", [("", "brave ")]),
        ("hello world", "XXhello world", [("", "XX")]),
        ("one two\n", "one two three\n", [("", " three")]),
        ("one", "one\ntwo", [("", "\ntwo")]),
        ("the color red", "the colour red", [("", "u")]),
        ("on Monday we sail", "on Tuesday we sail", [("Monday", "Tuesday")]),
        ("costs 100 now", "costs 150 now", [("100", "150")]),
        ("red and blue", "green and pink", [("red", "green"), ("blue", "pink")]),
        ("cat", "a very big cat sat down here", [("", "a very big "), ("", " sat down here")]),
        ("a b\nc d\n", "a\nb c d\n", [(" ", "\n"), ("\n", " ")]),
        ("- milk\n- tea\n", "- milk\n- rice\n- tea\n", [("", "- rice\n")]),
        ("alpha\n\nbeta\n", "gamma\n\ndelta\n", [("alpha", "gamma"), ("beta", "delta")]),
        ("x\n  y\n", "x\n    y\n", [("", "  ")]),
        ("今日は晴れです", "今日は雨です", [("晴れ", "雨")]),
        (
            "Stay. We painted the fence yesterday. Stay.",
            "Stay. Nobody fed the hungry goats. Stay.",
            [("We painted the fence yesterday", "Nobody fed the hungry goats")],
        ),
        (
            "We sail at dawn.\n\nBring warm coats.\n",
            "Read this first!\n\nWe sail at noon.\n\nBring warm hats.\n",
            [("", "Read this first!\n\n"), ("dawn", "noon"), ("coats", "hats")],
        ),
    ],
)
def test_text_edits_follow_the_author(old, new, expected):
    assert [(old[a:b], new[c:d]) for a, b, c, d in checked(text_edits, old, new)] == expected


def test_unchanged_paragraphs_are_untouched():
    for seed in range(20):
        rng = random.Random(seed)
        words = iter(word.strip() for word in prose(rng, 2000))
        old = [f"{n} " + " ".join(next(words) for _ in range(rng.randrange(30))) for n in range(20)]
        kept = set(rng.sample(range(20), 8))
        new = [
            text if n in kept else " ".join(next(words) for _ in range(rng.randrange(30)))
            for n, text in enumerate(old)
        ]
        before = "\n\n".join(old)
        edits = checked(text_edits, before, "\n\n".join(new))
        for n in kept:
            start = sum(len(text) + 2 for text in old[:n])
            assert all(b <= start or a >= start + len(old[n]) for a, b, _, _ in edits), seed


@pytest.mark.parametrize("one_line", [False, True])
@pytest.mark.parametrize("changes", [1, 500])
def test_long_prose_costs_about_what_was_changed(one_line, changes):
    rng = random.Random(changes)
    words = [word.replace("\n", " ") if one_line else word for word in prose(rng, 40_000)]
    new = mutated(rng, words, changes, lambda: "changed ")
    assert cost(checked(text_edits, "".join(words), "".join(new))) <= 20 * changes


def test_one_huge_word_is_compared_by_character():
    rng = random.Random(1)
    old = rng.randbytes(20_000).hex()
    new = "".join(mutated(rng, old, 50, lambda: "z"))
    assert cost(checked(text_edits, old, new)) <= 100
    assert text_edits(old, f"x{rng.randbytes(20_000).hex()}x") == [(0, 40_000, 0, 40_002)]
