"""`history`, `diff`, `revert` and `restore`."""

import difflib
import re
import time
from datetime import datetime
from typing import IO, Any

import click

from crdtd.cli.common import connect, doc_argument, finish, json_option, report_version
from crdtd.cli.output import count, paint, print_json, safe, say, table, to_json
from crdtd.cli.read import split_prefix
from crdtd.client import Client, NotFound

_VERSION = re.compile(r"[0-9]+-[0-9a-f]{8}(\.[0-9]+)?")
_SPAN = re.compile(r"([0-9]+(?:\.[0-9]+)?|an?(?= )) *([a-z]+) *")
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
_SHORT_UNITS = {"secs": 1, "mins": 60, "hrs": 3600}
_ABSENT = object()
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def parse_time(text: str) -> float:
    """Read "10 minutes ago", "1h30m" or an ISO date and time, local unless it names a zone."""
    words = text.strip().lower().removesuffix("ago")
    if words and not _SPAN.sub("", words):
        units = (_UNITS | _SHORT_UNITS).items()
        spans = [
            (number, next((size for name, size in units if name.startswith(unit)), 0))
            for number, unit in _SPAN.findall(words)
        ]
        if all(size for _, size in spans):
            return time.time() - sum((1 if n[0] == "a" else float(n)) * size for n, size in spans)
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.UsageError(
            f"{text!r} is neither a version nor a time. Use a version from `crdtd history`, "
            'or a time such as "10 minutes ago" or "2031-05-04 14:30".'
        ) from None


@click.command()
@doc_argument
@click.option("-n", "--limit", type=click.IntRange(min=0), default=50, help="How many; 0 for all.")
@json_option
def history(doc: str, limit: int, as_json: bool) -> None:
    """Show when a document changed, on which device, and where.

    A row of several transactions has a range, OLD..NEW, which `diff` and `revert` also take.

    \b
    Example:
      crdtd history notes/plan
    """
    found = connect().call("history", doc=doc, limit=limit or None)
    if as_json:
        print_json(found)
        return
    click.echo("\n".join(table(["VERSION", "TIME", "DEVICE", "CHANGE"], _rows(found["history"]))))
    if found["more"]:
        say("There is more; `--limit 0` shows all.")


def _rows(revisions: list[dict[str, Any]]) -> list[list[str | tuple[str, str]]]:
    return [
        [
            (f"{row['previous']}.." if row["previous"] and row["changes"] != 1 else "")
            + row["version"],
            f"{datetime.fromtimestamp(row['time']):%Y-%m-%d %H:%M:%S}",
            row["device_name"] or "-",
            _summary(row),
        ]
        for row in revisions
    ]


def _summary(row: dict[str, Any]) -> str | tuple[str, str]:
    if row["created"] or row["deleted"]:
        return ("created", "green") if row["created"] else ("deleted", "red")
    if not row["previous"]:
        return "the oldest version kept"
    named = [path or "the whole value" for path in row["paths"][:3]]
    text = ", ".join(named) or "nothing visible"
    text += f" and {more:,} more" if (more := row["path_count"] - len(named)) else ""
    return text + (f" ({count(row['changes'], 'edit')})" if (row["changes"] or 0) > 1 else "")


@click.command()
@doc_argument
@click.argument("old", required=False)
@click.argument("new", required=False)
@json_option
def diff(doc: str, old: str | None, new: str | None, as_json: bool) -> None:
    """Show how a document differs between two versions.

    NEW is the present unless given. With no version, it shows the latest change.

    \b
    Example:
      crdtd diff notes/plan 41-0c9e77d2
    """
    client = connect()
    if old is None:
        latest = client.call("history", doc=doc, limit=1)["history"][0]
        old, new = latest["previous"] or latest["version"], latest["version"]
    elif ".." in old and new is None:
        old, new = old.split("..", 1)
    values = [_value_at(client, doc, version) for version in (old, new or None)]
    if not (present := [value for value in values if value is not _ABSENT]):
        raise NotFound(f"There is no document {doc!r} at either version. Check its name.")
    as_text = all(isinstance(value, str) for value in present)  # or "1" would look like 1
    before, after = ([] if value is _ABSENT else _lines(value, as_text) for value in values)
    hunks = difflib.unified_diff(before, after, old, new or "now", lineterm="")
    if as_json:
        print_json({"diff": list(hunks)})
    elif lines := [paint(line, _COLOURS.get(line[0], "")) for line in hunks]:
        click.echo("\n".join(lines))


def _value_at(client: Client, doc: str, version: str | None) -> Any:
    try:
        return client.get(doc, at=version)
    except NotFound:
        return _ABSENT


def _lines(value: Any, as_text: bool) -> list[str]:
    if as_text and isinstance(value, str):
        return value.split("\n")
    # A string's own lines get a line each, so that a small edit to a long text stays small.
    broken = re.sub(r"\\.", lambda m: m[0] + "\n" * (m[0] == "\\n"), to_json(value, pretty=True))
    return broken.split("\n")


@click.command()
@doc_argument
@click.argument("version")
@json_option
def revert(doc: str, version: str, as_json: bool) -> None:
    """Undo one change, or a range OLD..NEW, and keep the edits made since.

    The undoing is a change too, so reverting it redoes the first.

    \b
    Example:
      crdtd revert notes/plan 42-0c9e77d2
    """
    since, _, version = version.rpartition("..")
    reply = connect().pipeline.call("revert", doc=doc, version=version, since=since or None)
    report_version(finish(reply, "Reverting")["version"], as_json)


@click.command()
@doc_argument
@click.argument("when", metavar="[VERSION|TIME]", required=False)
@click.option("--prefix", is_flag=True, help="Restore every document whose name starts with DOC.")
@click.option("--deleted", is_flag=True, help="With --prefix, only those that are deleted now.")
@click.option("--dry-run", is_flag=True, help="With --prefix, list them and write nothing.")
@click.option("--from", "file", type=click.File("rb"), help="Take the value from this backup.")
@click.option("--space", metavar="SPACE", help="With --from, the space's name in the backup.")
@json_option
def restore(
    doc: str,
    when: str | None,
    prefix: bool,
    deleted: bool,
    dry_run: bool,
    file: IO[bytes] | None,
    space: str | None,
    as_json: bool,
) -> None:
    """Write what a document used to hold, as new edits.

    Documents that were created since are left alone.

    \b
    Examples:
      crdtd restore settings 41-0c9e77d2
      crdtd restore notes/todo                       a deleted document, as it last was
      crdtd restore notes/ "10 minutes ago" --prefix
      crdtd restore settings --from monday.backup
    """
    if ((deleted or dry_run) and not prefix) or (space and not file):
        raise click.UsageError("--deleted and --dry-run need --prefix, and --space needs --from.")
    if (file and (when or prefix)) or (prefix and not when):
        raise click.UsageError("--prefix needs a version or time, and --from takes neither.")
    if file:
        from crdtd.cli.backups import with_backup

        done = with_backup(connect(), file, "backup.restore", "Restoring", doc=doc, space=space)
        report_version(done["version"], as_json)
        return
    params = {"doc": doc, **_moment(when)}
    if prefix:
        params["space"], params["prefix"] = split_prefix(params.pop("doc"), None)
        params |= {"deleted": deleted, "dry_run": dry_run}
    done = finish(connect().pipeline.call("restore", **params), "Restoring")
    if as_json:
        print_json(done)
    elif prefix:
        names = "".join(f"{safe(name)}\n" for name in done["docs"] if dry_run)
        say(f"{names}{count(len(done['docs']), 'document')} {'would be ' * dry_run}restored")


def _moment(when: str | None) -> dict[str, Any]:
    if when is None:
        return {}
    version = when.rpartition("..")[2]
    return {"version": version} if _VERSION.fullmatch(version) else {"time": parse_time(when)}
