"""The first half of Merkle repair: getting those pages of a peer's tree that we lack."""

from collections import deque
from typing import NamedTuple

from crdtd.lattice import encoding
from crdtd.lattice.context import Context
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.slots import Slot
from crdtd.store.page import Page, Row
from crdtd.store.pages import Pages
from crdtd.store.tree import Tree
from crdtd.sync.messages import Offer, Want

_BYTES_PER_COMMIT = 4 << 20


class _Expected(NamedTuple):
    summary: Row
    level: int
    after: Slot


class Fetch:
    """Pages are stored as they come, so a repair that is cut off resumes where it was."""

    def __init__(self, pages: Pages, ours: Tree, offer: Offer) -> None:
        self._pages = pages
        self._ours = ours
        self._whole = pages.reachable([ours.root])
        self._expected: deque[_Expected] = deque()
        self._unstored: list[tuple[bytes, bytes]] = []
        self._unstored_bytes = 0
        self._wanted: list[tuple[bytes, int]] = []
        self.context = Context.decode(encoding.decompress(offer.context))
        self.tree = Tree(pages, offer.root)
        self.received = 0
        if offer.root:
            root = Page.decode(offer.root, offer.root_page, trusted=False)
            self._accept(offer.root, offer.root_page, root, ("", ""))

    @property
    def outstanding(self) -> int:
        return len(self._expected)

    def receive(self, pages: list[bytes]) -> None:
        if len(pages) > len(self._expected):
            raise Malformed("pages that were not asked for")
        for compressed in pages:
            summary, level, after = self._expected.popleft()
            page = Page.decode(summary[2], compressed, trusted=False)
            in_range = after < (page.sections[0], page.keys[0])
            if page.level != level or page.summary(summary[2]) != summary or not in_range:
                raise Malformed("a page does not fit its parent")
            self._accept(summary[2], compressed, page, after)

    def _accept(self, digest: bytes, compressed: bytes, page: Page, after: Slot) -> None:
        self.received += 1
        self._unstored.append((digest, compressed))
        self._unstored_bytes += len(compressed)
        self._descend(digest, page, after)

    def _descend(self, digest: bytes, page: Page, after: Slot) -> None:
        if not page.level:
            return
        present = self._pages.present(
            [child for child in page.values[0] if child not in self._whole]
        )
        missing, to_visit = 0, []
        for index, row in enumerate(page.rows()):
            if row[2] in present:
                to_visit.append((row[2], after))
            elif row[2] not in self._whole:
                missing |= 1 << index
                self._expected.append(_Expected(row, page.level - 1, after))
            after = row[:2]
        if missing:
            self._wanted.append((digest, missing))
        for child, child_after in to_visit if page.level > 1 else ():
            self._descend(child, self._pages.read(child), child_after)

    def step(self) -> Want | None:
        """Store what has gathered, and return what to ask for next, if anything."""
        if self._unstored_bytes > _BYTES_PER_COMMIT or not self._expected:
            self.store()
        wanted, self._wanted = self._wanted, []
        return Want(wanted) if wanted else None

    def store(self) -> None:
        unstored, self._unstored, self._unstored_bytes = self._unstored, [], 0
        if unstored:
            self._pages.store(unstored)
