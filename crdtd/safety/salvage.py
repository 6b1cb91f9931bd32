"""Once a peer has given a rebuilt store its past back, takes from the wreck what never left it."""

import logging
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import trio

from crdtd.document import reading
from crdtd.errors import CrdtdError, StaleBase, StorageError
from crdtd.lattice.facts import Vector, covers
from crdtd.replica.replica import Replica
from crdtd.safety import checks, kept, remains
from crdtd.safety.rebuilding import ENTRIES_PER_COMMIT, becoming, name_for_copy, replay
from crdtd.safety.remains import Remains
from crdtd.safety.wreck import Wreck
from crdtd.space import Space
from crdtd.space.writer import Client
from crdtd.store.tree import Tree

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5.0
_RECHECK_SECONDS = 1.0
_PATIENCE_SECONDS = 600.0
_NAMES_SHOWN = 10
_REWRITTEN = "rewritten {}"


async def run(space: Space, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
    """Salvage each wreck beside a space's store that has no report yet. Safe to cut short."""
    assert space.replica.database.path
    wrecks = list(filter(_is_unfinished, kept.damaged(space.replica.database.path)))
    space.recovery.under_way = bool(wrecks)
    if wrecks and not _other_writers(space):
        with suppress(StorageError, _GivenUp):  # nobody to wait for, so it opens whole
            for path in wrecks:
                await _finish(space, path)
    task_status.started()
    for path in wrecks:
        while _is_unfinished(path):
            try:
                await _finish(space, path)
            except _GivenUp:
                break
            except StorageError as error:
                space.engine.report(error)
                await trio.sleep(_RETRY_SECONDS)
    space.recovery.end()


class _GivenUp(Exception):
    """The user deleted the wreck."""


def _is_unfinished(wreck: Path) -> bool:
    return wreck.exists() and not kept.report_of(wreck).exists()


async def _finish(space: Space, wreck: Path) -> None:
    report = await _salvage(space, wreck)
    kept.write_report(wreck, report)
    log.warning("Finished with %s: %s.", wreck, "see status" if report else "healed")


def _other_writers(space: Space) -> set[str]:
    return set(filter(space.gossip.writes, space.gossip.roles)) - {space.replica.device}


async def _until_heard(space: Space, wreck: Path, heard: set[str], *, everyone: bool) -> None:
    """Wait to have been in step with another writer, or with each."""
    while wreck.exists():
        heard |= {session.peer for session, channel in space.channels.items() if channel.synced}
        writers = _other_writers(space)
        if writers <= heard or (writers & heard and not everyone):
            return
        with trio.move_on_after(_RECHECK_SECONDS):
            await space.engine.advanced.wait()
    raise _GivenUp


async def _salvage(space: Space, path: Path) -> str:
    heard: set[str] = set()
    await _until_heard(space, path, heard, everyone=False)
    found, base, unread = await _take(space, path)
    if found.remnants and not _other_writers(space) <= heard:
        # An absent writer may hold these very writes, and writing them anew would double them.
        with trio.move_on_after(_PATIENCE_SECONDS):
            await _until_heard(space, path, heard, everyone=True)
        found, base, unread = await _take(space, path)
    wiped = not checks.is_present(path)
    if wiped and not _other_writers(space):  # scraps must not stand in the way of a backup
        scraps = (remnant for remnant in found.remnants if remnant.value is not reading.MISSING)
        found.remnants = [scrap._replace(whole=False, replaces=False) for scrap in scraps]
    copies = await _write_back(space, found, base)
    wiped_and_healed = wiped and _other_writers(space) and not found.unjoined
    return _report(found, copies, unread and not wiped_and_healed)


async def _take(space: Space, path: Path) -> tuple[Remains, str, bool]:
    """Return what could not be joined, as of which version, and whether more may be unread."""
    with closing(Wreck(path, space.replica.pages)) as wreck:
        await _rejoin(space, wreck)
        space.engine.flush()
        live = space.replica.state()
        found = await trio.to_thread.run_sync(remains.find, wreck, live)
        unread = await trio.to_thread.run_sync(wreck.may_hide_writes)
    return found, space.replica.versions.name(live.number), unread


async def _rejoin(space: Space, wreck: Wreck) -> None:
    """Take what can keep its own dots, so that a copy which some peer has is not doubled."""
    replica = space.replica

    def newest_usable() -> int:
        known = dict(replica.context.vector)
        usable = (
            covers(known, snapshot.context().vector) or wreck.is_whole(snapshot.root)
            for snapshot in wreck.snapshots
        )
        return next((index for index, found in enumerate(usable) if found), -1)

    since = 0
    if (index := await trio.to_thread.run_sync(newest_usable)) >= 0:
        snapshot = wreck.snapshots[index]
        since = snapshot.since
        if not covers(replica.context.vector, snapshot.context().vector):
            await space.upkeep.join(Tree(wreck.pages, snapshot.root), snapshot.context())
    entries = wreck.entries(since)
    while batch := await trio.to_thread.run_sync(list, islice(entries, ENTRIES_PER_COMMIT)):
        replay(replica, batch)


async def _write_back(space: Space, found: Remains, base: str) -> list[str]:
    """Write values as new edits, which merge with any since `base`. Returns the copies' names."""
    copies, client = [], Client("?salvage")
    if any(remnant.replaces for remnant in found.remnants):
        with space.replica.database.transaction():
            for author, last in found.unjoined.items():
                space.replica.log.set_progress(_REWRITTEN.format(author), last)
    for doc, value, _, replaces in found.remnants:
        try:
            if replaces:
                with suppress(StaleBase):  # then nothing shows what it would overwrite
                    await space.writer.write(doc, becoming(doc, value), client, base)
                    continue
            if value is not reading.MISSING:
                name = name_for_copy(space.replica, doc)
                await space.writer.write(name, becoming(name, value), client)
                copies.append(name)
            else:
                found.lost.append(doc)
        except StorageError:
            raise
        except CrdtdError:
            found.lost.append(doc)
    return copies


def would_count_twice(replica: Replica, offered: Vector) -> bool:
    """Tell whether a state holds writes that were read out of a wreck and made anew here."""
    known, progress = replica.context.vector, replica.log.progress
    return any(
        known.get(author, 0) < min(last, progress(_REWRITTEN.format(author)))
        for author, last in offered.items()
    )


def _report(found: Remains, copies: list[str], unread: bool) -> str:
    partial = [remnant.doc for remnant in found.remnants if not remnant.whole]
    findings = []
    if found.holes or unread:
        findings.append("Part of it is unreadable, so writes that no peer had may be lost.")
    for label, names in (
        ("Unreadable", found.lost),
        ("Possibly incomplete", partial),
        ("Saved as copies, for you to merge", copies),
    ):
        if names:
            more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
            findings.append(f"{label}: {', '.join(map(repr, names[:_NAMES_SHOWN]))}{more}.")
    return " ".join(findings)
