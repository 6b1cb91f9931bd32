"""Brings one file and its document together: first the file's edits, then the document's."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from crdtd.errors import StaleBase
from crdtd.mirror import files
from crdtd.mirror.documents import Document, Documents
from crdtd.mirror.errors import Busy, Missing, Paused, Undecided, Unsettled
from crdtd.mirror.formats import Format
from crdtd.mirror.origin import continues, find_origin, predates
from crdtd.mirror.state import Arrival, Content, Record, Snapshot, State

Keep = Literal["file", "doc"]

# Editors reload or warn. So once an edit has been in the file this long, a save without it is more
# likely to be meant than stale: it is taken at its word, with a copy of what it displaced.
STALE_BUFFER_SECONDS = 3600
OPEN_BUFFER_SECONDS = 7 * 86400  # how long an editor may sit on a file that others save
NEW_BUFFER_SECONDS = 86400  # and on one that the mirror has created or replaced whole
NOT_SEEN = "was saved without edits from elsewhere, which its editor may not have seen"


class Reconciler:
    """One attempt, for one file. It raises `Paused` where it cannot go on safely."""

    def __init__(
        self,
        name: str,
        path: Path,
        format: Format,
        state: State,
        documents: Documents,
        tell: Callable[[str], None],
    ) -> None:
        self._name = name
        self._path = path
        self._format = format
        self._state = state
        self._documents = documents
        self._tell = tell

    def sync(self, *, removable: bool) -> None:
        """With `removable`, the file goes when its document does."""
        record = self._settled_record()
        is_folder = removable and self._path.is_dir()  # the file's name has passed to a subfolder
        data = None if is_folder else files.read(self._path)
        document = self._documents.read(self._name)
        if is_folder and document and not record:
            files.remove_empty_folder(self._path)
        if data is None:
            self._sync_missing_file(record, document)
            return
        if record is None:
            self._introduce(data, document)
        elif files.digest(data) != record.digest:
            self._push(record, data, document)
        elif document is None:
            self._sync_missing_document(record, removable)
            return
        else:
            self._pull(record, data, document)
            return
        record, document = self._state.record(self._name), self._documents.read(self._name)
        if record and document and record.digest == files.digest(data):
            self._pull(record, data, document)

    def overrule(self, keep: Keep) -> bool:
        """Make one side equal to the other, if that exists. A file that loses is kept aside."""
        data, document = files.read(self._path), self._documents.read(self._name)
        if keep == "file" and data is not None:
            self._upload(data, document)
        elif keep == "doc" and document:
            self._download_over(data, document)
        elif keep == "doc" and data is not None and self._state.record(self._name):
            self._tell(f"was moved to {files.move_aside(self._path, self._path).name}.")
            self._forget()
        else:
            return False
        return True

    def delete(self) -> None:
        """The file was deleted, so its document goes too, unless that has new edits."""
        record, document = self._state.record(self._name), self._documents.read(self._name)
        if record and document and document.key == record.snapshots[-1].key:
            self._documents.delete(self._name, document.version)
            self._tell("was deleted, and so is its document. `crdtd restore` can bring it back.")
            self._forget()
        elif document:
            self._tell("was deleted, but comes back, because its document was edited meanwhile.")
            self._download_over(None, document)
        self.sync(removable=True)

    # A side is missing, or the two have not met.

    def _sync_missing_file(self, record: Record | None, document: Document | None) -> None:
        if record and document:
            raise Missing("is missing. Put it back, or run with --keep doc to write it anew.")
        if document:
            self._download_over(None, document)
        elif record:
            self._forget()

    def _sync_missing_document(self, record: Record, removable: bool) -> None:
        if record.foreign or not removable or self._documents.store_is_foreign():
            raise Paused(
                "has lost its document. If no peer is about to bring it, "
                "run with --keep file to create it again."
            )
        # Out of any editor's way first, so that a save at this very moment is not removed with it.
        aside = files.move_aside(self._path, self._path)
        if not files.discard(aside, {record.digest}):
            self._tell(f"was saved just as its document was deleted. The text is in {aside.name}.")
        self._forget()

    def _introduce(self, data: bytes, document: Document | None) -> None:
        if document is None:
            self._upload(data, None)
            return
        if not data:
            self._download_over(data, document)
            return
        content = Content(self._format.parse(data))
        rendered = self._format.render(document.value, data)
        if content.key != document.key and rendered != data:
            raise Undecided(
                "differs from its document, and they have no common past. "
                "Choose one with --keep file or --keep doc."
            )
        self._remember(data, document)

    def _upload(self, data: bytes, document: Document | None) -> None:
        saved = Content(self._format.parse(data))
        base, type = (document.version, None) if document else (None, self._format.type)
        record = Record(files.digest(data), [Snapshot(saved.key, base)])
        self._documents.put(self._name, record, saved, saved.value, base=base, type=type)

    def _download_over(self, data: bytes | None, document: Document) -> None:
        like, known = self._if_readable(data), self._state.record(self._name)
        rendered = self._format.render(document.value, like)
        last = self._value(known.snapshots[-1]) if known else self._format.blank
        loaded = Content(self._format.parse(like) if like else last)  # an editor may hold it
        after, until = Snapshot(document.key, None), time.time() + NEW_BUFFER_SECONDS
        arrival = Arrival([Snapshot(loaded.key, None)], after, until)
        if data is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            files.create(self._path, rendered)
            snapshots = [Snapshot(document.key, document.version)]
            self._save(Record(files.digest(rendered), snapshots, arrival), document, loaded)
            return
        if data:
            self._keep_aside(data, "gave way to its document")
        self._write(Record(files.digest(data), [], arrival), data, rendered, document, loaded)

    def _if_readable(self, data: bytes | None) -> bytes:
        try:
            self._format.parse(data or b"")
        except Paused:
            return b""
        return data or b""

    # From the file to the document.

    def _push(self, record: Record, data: bytes, document: Document | None) -> None:
        if not data and self._value(record.snapshots[-1]) != "":
            raise Unsettled("is empty. To empty its document too, run with --keep file.")
        saved = Content(self._format.parse(data))
        record.digest = files.digest(data)
        if saved.key == record.snapshots[-1].key:  # only its layout changed
            self._save(record)
            return
        if document is None and record.foreign:
            self._sync_missing_document(record, removable=False)
        origin = self._origin(record, data, saved)
        if document and document.key == origin.key:
            record.snapshots = [Snapshot(saved.key, document.version)]
            self._documents.change(self._name, record, saved, document)
            return
        if origin.version and not record.foreign:
            record.snapshots = [Snapshot(saved.key, origin.version)]
            with contextlib.suppress(StaleBase):
                self._documents.put(self._name, record, saved, saved.value, base=origin.version)
                return
        if document:
            self._merge(record, data, saved, origin, document)
        else:
            self._upload(data, None)

    def _merge(
        self, record: Record, data: bytes, saved: Content, origin: Snapshot, document: Document
    ) -> None:
        """The daemon no longer has the version that this save came from, but we kept it."""
        merged, overruled = self._format.merge(self._value(origin), saved.value, document.value)
        if overruled:
            self._keep_aside(
                self._format.render(document.value, data), "was also changed elsewhere"
            )
        record.snapshots = [Snapshot(saved.key, None)]
        self._documents.put(self._name, record, saved, merged, base=document.version)

    def _origin(self, record: Record, data: bytes, saved: Content) -> Snapshot:
        """Find what the save was made from, and keep a copy of whatever it may erase unseen."""
        snapshots, now = record.snapshots, time.time()
        values = list(map(self._value, snapshots))
        gaps = {at for at, snapshot in enumerate(snapshots) if snapshot.after_gap}
        position, doubtful = find_origin(saved.value, values, self._format, gaps)
        newest = len(snapshots) - 1
        if position < newest and (
            snapshots[position].partial
            or snapshots[position + 1].since < now - STALE_BUFFER_SECONDS
        ):
            position, doubtful = newest, True
        record.was_stale = position < newest
        if record.arrival and record.arrival.until < now:
            record.arrival = None
        if doubtful or self._is_older(record, values[0], values[position], saved.value):
            self._keep_aside(self._format.render(values[newest], data), NOT_SEEN)
            record.arrival = record.before_save = None
            return snapshots[position]
        if position < newest:
            self._tell(f"{NOT_SEEN}. They are merged back in; reload the file.")
        if position > 0:
            before = [snapshots[at] for at in sorted({0, position - 1})]
            record.arrival = Arrival(before, snapshots[position], now + OPEN_BUFFER_SECONDS)
        record.before_save = snapshots[position] if record.arrival else None
        return snapshots[position]

    def _is_older(self, record: Record, last_save: Any, origin: Any, saved: Any) -> bool:
        """May a save come from a second editor, which loaded the file before the last save?"""
        format, arrival, before_save = self._format, record.arrival, record.before_save
        if arrival is None:
            return False
        if before_save and continues(format, self._value(before_save), last_save, saved):
            return False
        arrived = self._value(arrival.after)
        return any(predates(format, self._value(s), arrived, origin, saved) for s in arrival.before)

    # From the document to the file.

    def _pull(self, record: Record, data: bytes, document: Document) -> None:
        newest, conflicts = record.snapshots[-1], self._documents.conflicts(self._name)
        rivals = [rival for found in conflicts if not found["path"] for rival in found["values"]]
        ours = next((r["id"] for r in rivals if Content(r["value"]).key == newest.key), None)
        if ours and document.value == "" and document.key != newest.key:
            # An empty file of the same name, made elsewhere, won the conflict by chance.
            self._documents.resolve(self._name, ours, document.version)
            return
        if len(conflicts) > record.conflicts:
            self._tell("was also changed elsewhere. `crdtd conflicts` shows the values that lost.")
        noted, record.conflicts = record.conflicts, len(conflicts)
        if document.key == newest.key:
            if record.foreign or newest.version is None or noted != record.conflicts:
                record.foreign, newest.version = False, document.version
                self._save(record)
            return
        rendered = self._format.render(document.value, data)
        if data and (record.foreign or ours):
            self._keep_aside(data, "gave way to a document that may not come from it")
        record.foreign = False
        self._write(record, data, rendered, document)

    def _write(
        self, record: Record, data: bytes, rendered: bytes, document: Document, *also: Content
    ) -> None:
        """The new content is noted first, so that after a crash it is not taken for a save."""
        files.prepare(self._path, rendered)
        after_gap = record.was_stale and len(record.snapshots) == 1
        record.snapshots.append(Snapshot(document.key, document.version, after_gap=after_gap))
        record.writing = files.digest(rendered)
        self._save(record, document, *also)
        swapped = files.swap(self._path, data)
        self._end_write(record, swapped=swapped)
        if not swapped:
            raise Busy("keeps changing while it is being updated. Let its writer finish.")

    def _end_write(self, record: Record, *, swapped: bool) -> None:
        assert record.writing
        spare = files.spare_path(self._path)
        known = {record.digest, record.writing}
        if swapped:
            record.digest = record.writing
        else:
            record.snapshots.pop()
        record.writing = None
        record.thin()
        if not files.discard(spare, known):
            aside = files.move_aside(spare, self._path)
            self._tell(f"was saved just as it was updated. That text is in {aside.name}.")
        if record.snapshots:
            self._save(record)
        else:
            self._forget()

    def _settled_record(self) -> Record | None:
        record = self._state.record(self._name)
        if record and record.writing:
            # Until the swap, the spare holds the new content. Afterwards it is the old, or gone.
            spare, data = files.read(files.spare_path(self._path)), files.read(self._path)
            waiting = spare is not None and files.digest(spare) == record.writing
            untouched = data is not None and files.digest(data) == record.digest
            self._end_write(record, swapped=not (waiting or untouched))
            return self._state.record(self._name)
        return record

    # The rest.

    def _keep_aside(self, data: bytes, why: str) -> None:
        aside = files.write_aside(data, self._path)
        self._tell(f"{why}. The displaced text is in {aside.name}.")

    def _value(self, snapshot: Snapshot) -> Any:
        return self._state.value(self._name, snapshot)

    def _remember(self, data: bytes, document: Document) -> None:
        self._save(Record(files.digest(data), [Snapshot(document.key, document.version)]), document)

    def _save(self, record: Record, new: Document | None = None, *also: Content) -> None:
        with self._state.transaction():
            if new:
                self._state.set("version", new.version)
                for content in new, *also:
                    self._state.add_content(self._name, content)
            self._state.save(self._name, record)

    def _forget(self) -> None:
        with self._state.transaction():
            self._state.forget(self._name)
