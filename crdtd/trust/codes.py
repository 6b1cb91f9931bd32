"""Pairing codes: a public number that picks the invitation, then secret words."""

import difflib
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from crdtd.errors import Invalid
from crdtd.trust.words import WORDS

SHORT_WORDS = 3  # 24 bits, for an invitation that allows one guess
LONG_WORDS = 8  # 64 bits, for one that must survive guessing
NUMBERS = range(1, 1000)


@dataclass(frozen=True)
class Code:
    number: int
    words: tuple[str, ...] = field(repr=False)

    @classmethod
    def draw(cls, length: int, taken: Collection[int]) -> Self:
        free = [number for number in NUMBERS if number not in taken]
        if not free:
            raise Invalid("Too many invitations are open. Wait for some to expire.")
        return cls(secrets.choice(free), tuple(secrets.choice(WORDS) for _ in range(length)))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Catch slips of the finger here, where they do not cost the invitation its one guess."""
        number, *words = re.split(r"[\s-]+", text.strip().lower())
        if not re.fullmatch("[0-9]{1,3}", number) or len(words) not in (SHORT_WORDS, LONG_WORDS):
            raise Invalid(
                f"A code is a number and {SHORT_WORDS} or {LONG_WORDS} words, such as "
                "7-guitar-orbit-lemon. Get one with `crdtd invite` on the other device."
            )
        for word in words:
            if word not in WORDS:
                close = difflib.get_close_matches(word[:20], WORDS, n=1)
                remedy = f"Did you mean {close[0]!r}?" if close else "Check the spelling."
                raise Invalid(f"No code has the word {word[:20]!r}. {remedy}")
        return cls(int(number), tuple(words))

    @property
    def text(self) -> str:
        return "-".join([str(self.number), *self.words])
