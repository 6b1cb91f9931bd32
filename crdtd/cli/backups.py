"""`backup`, `import`, `verify` and `unfork`. The command, not the daemon, opens the files."""

import os
import sys
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import click

from crdtd.cli.common import (
    connect,
    finish,
    json_option,
    space_option,
)
from crdtd.cli.output import complain, count, print_json, progress, say
from crdtd.client import Client, Invalid

_PIECE_BYTES = 1 << 20
_HEADING = b"crdtd backup"
_OUR_HEADING = _HEADING + b", format 1\n"
BACKUP_FILE = click.File("rb")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@space_option
@json_option
def backup(file: Path, space: str | None, as_json: bool) -> None:
    """Save every space, or one, to FILE while the daemon runs.

    The file holds documents, unencrypted, and no key. Only you can read it. `-` is standard output.

    \b
    Example:
      crdtd backup monday.backup
    """
    client = connect()
    with _replacing(file) as output:
        contents = finish(client.pipeline.call("backup", space=space), "Backing up")
        for alarm in contents["alarms"]:
            complain(alarm)
        if contents["alarms"] and str(file) != "-" and _start_of(file):
            raise Invalid(
                f"{file} may hold what the damage cost, so it was not replaced. Name a new file."
            )
        with progress("Backing up") as relabel:
            size = 0
            while data := b64decode(client.call("backup.read")["data"]):
                size += output.write(data)
                relabel(f"Backing up: {size / 1e6:,.1f} MB")
    if str(file) != "-":
        _report(contents, "saved", as_json)


def _start_of(path: Path, length: int = len(_HEADING)) -> bytes:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(length)
    return b""


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """An earlier backup stays until the new one is whole and on disk."""
    if str(path) == "-":
        if sys.stdout.isatty():
            raise Invalid("A backup is not text. Name a file, or pipe it to a command.")
        yield sys.stdout.buffer
        return
    if path.exists() and not path.is_file():
        raise Invalid(f"{path} is not an ordinary file. Use `-` to write to a pipe or a device.")
    if _start_of(path) not in (b"", _HEADING):
        raise Invalid(f"{path} is not a backup, so it was not replaced. Name another file.")
    if _start_of(path, len(_OUR_HEADING)) not in (b"", _OUR_HEADING):
        raise Invalid(f"{path} has another format, so it was not replaced. Name another file.")
    path = path.resolve()
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    descriptor, draft = tempfile.mkstemp(prefix=".crdtd-backup-", dir=path.parent)
    try:
        with open(descriptor, "wb") as output:
            yield output
            output.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
        os.fsync(folder)
    finally:
        os.close(folder)
        Path(draft).unlink(missing_ok=True)


def with_backup(client: Client, file: IO[bytes], method: str, label: str, **params: Any) -> Any:
    """Send a backup to the daemon, then call a method that uses it."""
    with progress("Reading the backup") as relabel:
        size = 0
        while (data := file.read(_PIECE_BYTES)) or not size:
            client.call("backup.write", data=b64encode(data).decode())
            size += len(data) or 1
            relabel(f"Reading the backup: {size / 1e6:,.1f} MB")
    return finish(client.pipeline.call(method, **params), label)


def _report(contents: dict[str, Any], verb: str, as_json: bool) -> None:
    if as_json:
        print_json(contents)
    for space in () if as_json else contents["spaces"]:
        say(f"{space['name']}: {count(space['docs'], 'document')} {verb}")


@click.command("import")
@click.argument("file", type=BACKUP_FILE)
@click.option("--space", metavar="SPACE", help="Only this space, by its name in the backup.")
@click.option("--into", metavar="SPACE", help="The space to join it into, which may be new.")
@json_option
def import_(file: IO[bytes], space: str | None, into: str | None, as_json: bool) -> None:
    """Merge a backup into this device, as if a peer had brought it.

    Later edits stay, and so do later deletions: `crdtd restore DOC --from FILE` undoes those.

    \b
    Example:
      crdtd import /media/stick/monday.backup
    """
    contents = with_backup(connect(), file, "import", "Importing", space=space, into=into)
    _report(contents, "merged", as_json)


@click.command()
@click.argument("file", type=BACKUP_FILE, required=False)
@space_option
@json_option
def verify(file: IO[bytes] | None, space: str | None, as_json: bool) -> None:
    """Check every stored byte, or a backup. Exits with 1 on damage.

    A damaged store is kept, and rebuilt from what is readable and from peers.

    \b
    Example:
      crdtd verify
    """
    client = connect()
    if file:
        contents = with_backup(client, file, "backup.check", "Checking", space=space)
        _report(contents, "intact", as_json)
        return
    verdict = finish(client.pipeline.call("verify", space=space), "Checking")
    if as_json:
        print_json(verdict)
    for checked in () if as_json else verdict["spaces"]:
        intact = (
            f"intact ({count(checked['pages'], 'page')}, {count(checked['records'], 'record')})"
        )
        say(f"{checked['name']}: {' '.join(checked['problems']) or intact}")
    if not verdict["intact"]:
        raise click.exceptions.Exit(1)


@click.command()
@space_option
@click.option("--discard", is_flag=True, help="Drop this copy and fetch the other side's.")
@json_option
def unfork(space: str | None, discard: bool, as_json: bool) -> None:
    """End a fork alarm by writing this side's changes again as new edits.

    Run it on one device, while it is connected to the other side. The old store is kept.
    """
    done = finish(connect().pipeline.call("unfork", space=space, discard=discard), "Rewriting")
    _report(done, "discarded" if discard else "written again", as_json)
    for name in () if as_json else done["copies"]:
        say(f"Values that had lost a conflict are in {name}")
