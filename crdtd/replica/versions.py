"""Versions: the names that apps get for this device's states."""

import re
from bisect import bisect_right
from typing import NamedTuple

from crdtd.document.paths import excerpt
from crdtd.errors import Invalid, StaleBase
from crdtd.store.database import Database

_FORM = re.compile(r"([0-9]{1,18})-([0-9a-f]{8})(?:\.([1-9][0-9]{0,8}))?")


class Version(NamedTuple):
    number: int
    """Of the log entry that led to the state."""
    step: int = 0
    """Inside an entry of several transactions, how many of them. 0 means all."""


class Versions:
    """Each run tags the entries that it adds, since a restored store reuses their numbers."""

    def __init__(self, database: Database) -> None:
        rows = database.all("SELECT first, tag FROM epochs ORDER BY first")
        self._firsts: list[int] = [first for first, _ in rows]
        self._tags: list[str] = [tag for _, tag in rows]
        self._database = database
        self.begun = False
        self.unsaved: list[tuple[int, str]] = []

    def begin(self, first: int, randomness: int) -> None:
        self._firsts.append(first)
        self._tags.append(f"{randomness & 0xFFFFFFFF:08x}")
        self.unsaved, self.begun = [(first, self._tags[-1])], True

    def save(self) -> None:
        """Record this run's tag, inside the transaction that adds its first entry."""
        self._database.many("INSERT OR REPLACE INTO epochs VALUES (?, ?)", self.unsaved)
        self.unsaved = []

    def name(self, number: int) -> str:
        index = bisect_right(self._firsts, number)
        return f"{number}-{self._tags[index - 1] if index else '0' * 8}"

    def parse(self, text: str, latest: int) -> Version:
        if not (parsed := _FORM.fullmatch(text)):
            raise Invalid(f"{excerpt(text)} is no version. Pass one that this daemon returned.")
        version = Version(int(parsed[1]), int(parsed[3] or 0))
        if version.number > latest or self.name(version.number) != text.partition(".")[0]:
            raise StaleBase(
                f"The version {text} is from another daemon, space or copy of the store. "
                "Read the document again, and use the version that comes with it.",
                unknown=True,
            )
        return version
