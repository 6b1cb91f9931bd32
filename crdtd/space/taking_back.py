"""Reverts and restores: the past is read in a thread, and written back as ordinary edits."""

import math

from crdtd.document.editor import Editor
from crdtd.document.revert import Reversal
from crdtd.document.substitutes import Substitutes
from crdtd.errors import Invalid
from crdtd.replica import undoing
from crdtd.replica.versions import Version
from crdtd.space.space import Space
from crdtd.space.writer import Client

_SMALL_CHANGE = 1000


def parse(space: Space, version: str) -> Version:
    space.engine.flush()
    return space.replica.versions.parse(version, space.replica.number)


async def revert(space: Space, doc: str, version: str, since: str | None) -> str:
    """Return the version of a transaction of its own, even an empty one, so that redo is safe."""
    replica, client = space.replica, Client(undoing.CLIENT)
    space.writer.check_role()
    last, first = parse(space, version), None if since is None else parse(space, since)
    if first and (first.number, first.step or math.inf) > (last.number, last.step or math.inf):
        raise Invalid("`since` must be the earlier of the two versions. Swap them.")
    change = await space.engine.in_thread(lambda: undoing.change_at(replica, doc, last, first))
    attempts: list[tuple[Substitutes, int]] = []

    def undo(editor: Editor) -> None:
        transaction = editor.transaction
        known = Substitutes(undoing.substitutes_after(replica, doc, last.number))
        change.old.cells.budget = change.new.cells.budget = transaction.cells.budget
        Reversal(transaction, change, known).run()
        attempts.append((known, transaction.size))

    written = await space.writer.write(doc, undo, client, large=change.size > _SMALL_CHANGE)
    known, size = attempts[-1]
    if known.added:
        undoing.remember(replica, doc, parse(space, written).number, known.added)
    return written if size else await _write_nothing(space, doc, client)


async def _write_nothing(space: Space, doc: str, client: Client) -> str:
    await space.writer.settled()
    burst = space.writer.burst(doc, client)
    burst.run(lambda editor: None)
    burst.finish(even_if_empty=True)
    version = space.replica.versions.name(space.replica.number)
    await space.engine.commit(space.replica.next_commit, client.id)
    return version
