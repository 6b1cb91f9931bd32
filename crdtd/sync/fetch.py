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
from crdtd.store.vetting import vetted
from crdtd.sync.messages import Offer, Want

_BYTES_PER_COMMIT = 1 << 20


class _Expected(NamedTuple):
    summary: Row
    level: int
    after: Slot

    @property
    def digest(self) -> bytes:
        return self.summary[2]  # type: ignore[no-any-return]

    def check(self, page: Page) -> None:
        in_range = self.after < (page.sections[0], page.keys[0])
        if page.level != self.level or page.summary(self.digest) != self.summary or not in_range:
            raise Malformed("a page does not fit its parent")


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
            root = vetted(offer.root, offer.root_page)
            self._accept(offer.root, offer.root_page, root, ("", ""))

    @property
    def outstanding(self) -> int:
        return len(self._expected)

    def receive(self, pages: list[bytes]) -> None:
        if len(pages) > len(self._expected):
            raise Malformed("pages that were not asked for")
        for compressed in pages:
            expected = self._expected.popleft()
            page = vetted(expected.digest, compressed)
            expected.check(page)
            self._accept(expected.digest, compressed, page, expected.after)

    def _accept(self, digest: bytes, compressed: bytes, page: Page, after: Slot) -> None:
        self.received += 1
        self._unstored.append((digest, compressed))
        self._unstored_bytes += len(compressed)
        self._descend(digest, page, after)

    def _descend(self, digest: bytes, page: Page, after: Slot) -> None:
        if not page.level:
            # A dot that the context omits could arrive again, and be in its slot twice.
            if not page.is_covered_by(self.context.vector):
                raise Malformed("a page holds facts that its context has not seen")
            return
        present = self._pages.present(
            [child for child in page.values[0] if child not in self._whole]
        )
        missing, held = 0, []
        for index, row in enumerate(page.rows()):
            child = _Expected(row, page.level - 1, after)
            if child.digest in present or child.digest in self._whole:
                held.append(child)
            else:
                missing |= 1 << index
                self._expected.append(child)
            after = row[:2]
        if missing:
            self._wanted.append((digest, missing))
        for child in held:
            self._reuse(child)

    def _reuse(self, expected: _Expected) -> None:
        """A page that we hold is sound, but a peer could still hang it in the wrong place."""
        expected.check(page := self._pages.read(expected.digest))
        if expected.digest not in self._whole:
            self._descend(expected.digest, page, expected.after)
        elif page.level:
            self._reuse(_Expected(page.rows()[0], page.level - 1, expected.after))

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
