"""`ls`, `get` and `watch`."""

import math
import sys
from typing import Any

import click
import msgspec

from crdtd.cli.common import complete_doc, connect, doc_argument, json_option, space_option
from crdtd.cli.output import print_json, safe, safe_text, to_json
from crdtd.client import Change, Watch

raw_option = click.option("--raw", is_flag=True, help="Print a string without quotes or escapes.")


@click.command()
@click.argument("prefix", default="", shell_complete=complete_doc)
@space_option
@click.option("--path", metavar="PATH", help="Also show what each document holds at this path.")
@click.option(
    "--deleted", is_flag=True, help="List the deleted ones that `restore` can bring back."
)
@json_option
def ls(prefix: str, space: str | None, path: str | None, deleted: bool, as_json: bool) -> None:
    """List documents.

    \b
    Examples:
      crdtd ls
      crdtd ls notes/ --path /title
      crdtd ls family:
    """
    space, prefix = split_prefix(prefix, space)
    listing = connect().call("list", prefix=prefix, space=space, path=path, deleted=deleted or None)
    if as_json:
        print_json(listing)
    elif listing["docs"]:
        lines = (
            safe(entry["doc"]) + (f"\t{to_json(entry['value'])}" if "value" in entry else "")
            for entry in listing["docs"]
        )
        click.echo("\n".join(lines))


@click.command()
@doc_argument
@click.argument("path", default="")
@raw_option
@click.option("--at", metavar="VERSION", help="Read the document as it was at this version.")
@click.option("--types", is_flag=True, help="Also show the version and each path's type.")
@click.option("--json", is_flag=True, expose_value=False, help="Print JSON, as by default.")
def get(doc: str, path: str, raw: bool, at: str | None, types: bool) -> None:
    """Print a document, or one value in it.

    \b
    Examples:
      crdtd get settings
      crdtd get settings /theme --raw
    """
    snapshot = connect().read(doc, path, at=at, types=types)
    _print_value(snapshot if types else snapshot["value"], raw, pretty=True)


@click.command()
@doc_argument
@click.argument("path", default="")
@raw_option
@click.option("--prefix", is_flag=True, help="Follow every document whose name starts with DOC.")
@click.option("--json", "as_json", is_flag=True, help="Print each change's operations instead.")
def watch(doc: str, path: str, raw: bool, prefix: bool, as_json: bool) -> None:
    """Print a value now and whenever it changes.

    Each value takes one line. The watch carries on when the daemon restarts.

    \b
    Examples:
      crdtd watch settings /theme --raw | while read -r theme; do echo "now $theme"; done
      crdtd watch notes/ --prefix
    """
    client = connect(reconnect=math.inf)
    if prefix:
        space, start = split_prefix(doc, None)
        for change in client.watch_prefix(start, space=space, path=path or None):
            _print_change(change, as_json)
    elif as_json:
        changes = client.watch(doc, path, track=False)
        print_json({"doc": doc, "value": changes.value, "version": changes.version}, pretty=False)
        for change in changes:
            _print_change(change, as_json)
    else:
        _follow_value(client.watch(doc, path), raw)


def split_prefix(prefix: str, space: str | None) -> tuple[str | None, str]:
    """Take the space out of SPACE:PREFIX, unless one is already given."""
    named, colon, rest = prefix.partition(":")
    return (named, rest) if colon and space is None else (space, prefix)


def _follow_value(changes: Watch, raw: bool) -> None:
    _print_value(changes.value, raw, pretty=False)
    for change in changes:
        if change.ops:  # otherwise only the number of conflicts changed
            _print_value(changes.value, raw, pretty=False)


def _print_change(change: Change, as_json: bool) -> None:
    if as_json:
        fields = msgspec.structs.asdict(change)
        print_json({key: value for key, value in fields.items() if key != "watch"}, pretty=False)
    elif change.reset:
        click.echo("reset")
    else:
        what = "created" if change.created else "deleted" if change.deleted else "changed"
        click.echo(f"{what} {safe(change.doc)}")


def _print_value(value: Any, raw: bool, *, pretty: bool) -> None:
    if not (raw and isinstance(value, str)):
        print_json(value, pretty=pretty)
        return
    # A pipe or a file gets the exact text; only a terminal would obey what is in it.
    text = safe_text(value.replace("\r\n", "\n")) if sys.stdout.isatty() else value
    click.echo(text.encode(), nl=not text.endswith("\n"))
