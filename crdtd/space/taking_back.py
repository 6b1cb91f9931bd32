"""Reverts and restores: the past is read in a thread, and written back as ordinary edits."""

from contextlib import suppress
from dataclasses import replace

from crdtd.document import paths, reading
from crdtd.document.difference import Difference
from crdtd.document.document import Document
from crdtd.document.editor import Editor
from crdtd.document.revert import Reversal
from crdtd.document.substitutes import Substitutes
from crdtd.errors import Invalid, NotFound, StaleBase
from crdtd.lattice.cells import Cells
from crdtd.lattice.objects import COUNTERS
from crdtd.lattice.slots import ROOT_SECTION
from crdtd.replica import bursts, history, past, undoing
from crdtd.replica.replica import Replica
from crdtd.replica.state import State
from crdtd.replica.versions import Version
from crdtd.safety import rebuilding
from crdtd.space.space import Space
from crdtd.space.writer import Client

_SMALL_CHANGE = 1000


def parse(space: Space, version: str) -> Version:
    space.engine.flush()
    return space.replica.versions.parse(version, space.replica.number)


async def revert(
    space: Space, doc: str, version: str, since: str | None, caller: Client, seq: int | None
) -> str:
    """Return the version of a transaction of its own, even an empty one, so that redo is safe."""
    replica, in_thread = space.replica, space.engine.in_thread
    if seq and caller.is_repeat(seq, caller.seq()):
        return await space.writer.write(doc, lambda editor: None, caller, seq=seq)
    space.writer.check_role()
    last, first = parse(space, version), None if since is None else parse(space, since)
    if first and undoing.order(first) > undoing.order(last):
        raise Invalid("`since` must be the earlier of the two versions. Swap them.")
    span = undoing.span_of(replica, doc, last, first)
    change = await in_thread(lambda: undoing.change_in(replica, doc, span))
    client = replace(caller, id=undoing.CLIENT, numbered_as=caller.id)
    if not any(obj[:1] in COUNTERS for obj in change.edited):
        return await _reverse(space, doc, change, last.number, [], client, seq)
    async with space.subtracting:
        space.engine.flush()
        due = undoing.without(span, await in_thread(lambda: undoing.taken_back(replica, doc, span)))
        if not due:
            await space.writer.write(doc, lambda editor: None, client, seq=seq)
            return await _write_nothing(space, doc)
        parts = undoing.without(span, due)
        spared = await in_thread(lambda: [undoing.ends(replica, doc, part) for part in parts])
        client.id = undoing.client_for(due)
        return await _reverse(space, doc, change, last.number, spared, client, seq)


async def _reverse(
    space: Space,
    doc: str,
    change: Difference,
    number: int,
    spared: list[tuple[Cells, Cells]],
    client: Client,
    seq: int | None,
) -> str:
    replica = space.replica
    attempts: list[tuple[Substitutes, int]] = []

    def undo(editor: Editor) -> None:
        transaction = editor.transaction
        known = Substitutes(undoing.substitutes_after(replica, doc, number))
        change.old.cells.budget = change.new.cells.budget = transaction.cells.budget
        Reversal(transaction, change, known, spared).run()
        attempts.append((known, transaction.size))

    large = change.size > _SMALL_CHANGE
    written = await space.writer.write(doc, undo, client, seq=seq, large=large)
    if not attempts:  # the client's earlier connection got there first
        return written
    known, size = attempts[-1]
    if known.added:
        undoing.remember(replica, doc, parse(space, written).number, known.added)
    return written if size else await _write_nothing(space, doc)


async def _write_nothing(space: Space, doc: str) -> str:
    client = Client(undoing.CLIENT)
    await space.writer.settled()
    burst = space.writer.burst(doc, client)
    burst.run(lambda editor: None)
    burst.finish(even_if_empty=True)
    version = space.replica.versions.name(space.replica.number)
    await space.engine.commit(space.replica.next_commit, client.id)
    return version


async def restore(space: Space, doc: str, version: Version, client: Client) -> str:
    """Give a document the value and types that it had, as one new transaction."""
    cells = await space.engine.in_thread(lambda: bursts.cells_at(space.replica, doc, version))
    value = await space.engine.in_thread(lambda: rebuilding.typed_value(Document(cells)))
    if value is reading.MISSING:
        raise NotFound(
            f"The document {paths.excerpt(doc)} did not exist then, so nothing was written. "
            "`crdtd history` lists its versions, and `crdtd rm` deletes it."
        )
    return await space.writer.write(doc, rebuilding.becoming(doc, value), client)


def restorable(
    replica: Replica, state: State, prefix: str, version: Version, deleted_only: bool
) -> list[str]:
    """Return the documents that existed at a version and differ now. It may run in a thread."""
    past.cells_at(replica, prefix, version.number)  # refuses a version that is forgotten
    docs = [doc for doc, _ in state.roots(prefix)]
    with suppress(StaleBase):
        changed = past.documents_changed(replica, max(version.number - 1, 0), state.number)
        docs = [doc for doc in docs if doc in changed]

    def differs(doc: str) -> bool:
        now = Document(state.cells(doc))
        if deleted_only and reading.exists(now):
            return False
        then = rebuilding.typed_value(Document(bursts.cells_at(replica, doc, version)))
        return then is not reading.MISSING and repr(then) != repr(rebuilding.typed_value(now))

    return list(filter(differs, docs))


def deleted(replica: Replica, state: State, prefix: str, after: str | None) -> dict[str, int]:
    """Return the deleted documents that history still holds, each with its last state's number."""
    graveyard, present = history.Graveyard(replica), set(state.names(prefix, after))
    gone = ((doc, root) for doc, root in state.roots(prefix, after) if doc not in present)
    return {doc: number for doc, root in gone if (number := graveyard.last_seen(doc, root))}


async def last_existing(space: Space, doc: str) -> Version:
    space.engine.flush()
    state = space.replica.state([doc])
    if reading.exists(Document(cells := state.cells(doc))):
        raise Invalid(
            f"The document {paths.excerpt(doc)} is not deleted. Say which version to restore; "
            "`crdtd history` lists them."
        )
    root = cells.get(ROOT_SECTION, "")
    if number := await space.engine.in_thread(
        lambda: history.Graveyard(space.replica).last_seen(doc, root)
    ):
        return Version(number)
    raise NotFound(
        f"This device's history holds no document {paths.excerpt(doc)}. "
        "`crdtd ls --deleted` lists those that it does."
    )
