"""Pages by hash: checked when read, cached up to a bound, and swept when nothing leads to them."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice
from weakref import WeakKeyDictionary

from crdtd.lattice.encoding import Malformed
from crdtd.store.database import Damaged, Database
from crdtd.store.page import Page, unseal

CACHE_BYTES = 64 << 20
_PAGES_PER_COMMIT = 500


class Pages:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._cache: OrderedDict[bytes, Page] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()
        self._unsaved: dict[bytes, bytes] = {}
        self._pins: WeakKeyDictionary[object, bytes] = WeakKeyDictionary()

    def pin(self, holder: object, root: bytes) -> None:
        """Keep a tree from being swept for as long as its holder lives."""
        with self._lock:
            self._pins[holder] = root

    def pinned(self) -> set[bytes]:
        with self._lock:
            return set(self._pins.values())

    def load(self, digest: bytes) -> Page:
        try:
            self._cache.move_to_end(digest)
            return self._cache[digest]
        except KeyError:
            page = self.read(digest)
        with self._lock:
            if self._cache.setdefault(digest, page) is page:
                self._cached_bytes += page.size
            while self._cached_bytes > CACHE_BYTES and len(self._cache) > 8:
                self._cached_bytes -= self._cache.popitem(last=False)[1].size
        return page

    def uncache(self, digests: Iterable[bytes]) -> None:
        with self._lock:
            for digest in digests:
                if page := self._cache.pop(digest, None):
                    self._cached_bytes -= page.size

    def read(self, digest: bytes) -> Page:
        """Read and check a page, past the cache."""
        try:
            return Page.decode(digest, self._compressed(digest))
        except Malformed as error:
            raise self._corrupt(digest) from error

    def checked(self, digest: bytes) -> bytes:
        """Return a page's compressed bytes for a peer. Damage must not leave this device."""
        try:
            unseal(digest, data := self._compressed(digest))
        except Malformed as error:
            raise self._corrupt(digest) from error
        return data

    def _corrupt(self, digest: bytes) -> Damaged:
        return self.database.damaged(f"page {digest.hex()[:12]} is corrupt")

    def _compressed(self, digest: bytes) -> bytes:
        data = self._unsaved.get(digest)
        data = data or self.database.one("SELECT data FROM pages WHERE hash = ?", digest)
        if type(data) is not bytes:
            raise self.database.damaged(f"page {digest.hex()[:12]} is missing")
        return data

    def present(self, digests: list[bytes]) -> set[bytes]:
        marks = ",".join("?" * len(digests))
        rows = self.database.all(f"SELECT hash FROM pages WHERE hash IN ({marks})", *digests)
        return {digest for (digest,) in rows}

    def add(self, digest: bytes, compressed: bytes) -> None:
        """Hold a page in memory until `save`."""
        self._unsaved[digest] = compressed

    def save(self) -> None:
        unsaved = iter(self._unsaved.items())
        while batch := list(islice(unsaved, _PAGES_PER_COMMIT)):
            self.store(batch)
        self._unsaved = {}

    def store(self, pages: list[tuple[bytes, bytes]]) -> None:
        self.database.expect_bulk()
        with self.database.transaction():
            self.database.many("INSERT OR IGNORE INTO pages VALUES (?, ?)", pages)

    def copy_from(self, other: "Pages", root: bytes) -> None:
        digests = iter(other.reachable([root]))
        while batch := list(islice(digests, _PAGES_PER_COMMIT)):
            self.store([(digest, other.checked(digest)) for digest in batch])

    def discard_unsaved(self) -> None:
        self._unsaved = {}

    def reachable(self, roots: Iterable[bytes], among: set[bytes] | None = None) -> set[bytes]:
        """Return the hashes of these trees' pages, reading only their branches `among` some."""
        found = set(filter(None, roots))
        pending = list(found)
        while pending:
            digest = pending.pop()
            if (among is None or digest in among) and (page := self.read(digest)).level:
                children = set(page.values[0]) - found
                found |= children
                if page.level > 1:
                    pending += children
        return found

    def hashes(self) -> set[bytes]:
        return {digest for (digest,) in self.database.all("SELECT hash FROM pages")}

    def sizes(self) -> dict[bytes, int]:
        return dict(self.database.all("SELECT hash, length(data) FROM pages"))

    def delete(self, digests: list[bytes]) -> None:
        with self.database.transaction():
            self.database.many("DELETE FROM pages WHERE hash = ?", [(d,) for d in digests])
