"""The commands that make one change. They print nothing, or with --json the new version."""

import re
from contextlib import suppress
from typing import Any

import click

from crdtd.cli.common import connect, doc_argument, finish, json_option, report_version
from crdtd.cli.inputs import read_argument, read_file, stored_type, type_option
from crdtd.client import Client, Invalid, NotFound, Operation, Snapshot
from crdtd.client.transaction import given

_NOT_AN_OPTION = "\0"  # no real argument can hold it

base_option = click.option(
    "--base", metavar="VERSION", help="The version that FILE was made from. Later edits survive."
)
file_argument = click.argument("file", type=click.Path(allow_dash=True, readable=False))


class TakesNegativeNumbers(click.Command):
    """Reads -5 as an argument, yet still refuses a mistyped option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        marked = [_NOT_AN_OPTION + arg if re.match(r"-\d", arg) else arg for arg in args]
        rest = super().parse_args(ctx, marked)
        for name, value in ctx.params.items():
            if isinstance(value, str):
                ctx.params[name] = value.removeprefix(_NOT_AN_OPTION)
        return rest


@click.command("set", cls=TakesNegativeNumbers)
@doc_argument
@click.argument("path")
@click.argument("value")
@type_option("string")
@json_option
def set_(doc: str, path: str, value: str, kind: str, as_json: bool) -> None:
    """Set one value, creating missing parents.

    VALUE is a string unless --type says otherwise; - reads standard input.

    \b
    Examples:
      crdtd set settings /theme dark
      crdtd set settings /font/size 12 --type json
      crdtd set notes/plan /body - --type text < plan.md
    """
    new = read_argument(value, kind)
    client = connect()
    old = _look(client, doc, path)
    if old and kind in ("string", "text") and _is_text(old):
        # Editing the text, rather than replacing it, lets others' typing merge with ours.
        version = client.put(doc, new, path=path, base=old["version"])
        version = _dismiss_rivals(client, doc, path, old["version"]) or version
    else:
        op = _operation("replace" if old else "add", path, new, kind)
        version = client.apply(doc, [op], parents=True)
    report_version(version, as_json)


@click.command(cls=TakesNegativeNumbers)
@doc_argument
@click.argument("path")
@click.argument("value")
@type_option("string")
@json_option
def push(doc: str, path: str, value: str, kind: str, as_json: bool) -> None:
    """Append to a list, creating it if it is missing.

    \b
    Examples:
      crdtd push shopping /items milk
      crdtd push todo /tasks '{"title": "Call the bank"}' --type json
    """
    op = _operation("add", f"{path}/-", read_argument(value, kind), kind)
    ops = [{"op": "ensure", "path": path, "type": "list"}, op]
    report_version(connect().apply(doc, ops), as_json)


@click.command(cls=TakesNegativeNumbers)
@doc_argument
@click.argument("path")
@click.argument("by", default="1")
@json_option
def incr(doc: str, path: str, by: str, as_json: bool) -> None:
    """Add to a counter, creating it if it is missing.

    \b
    Examples:
      crdtd incr stats /visits
      crdtd incr stock /apples -3
    """
    op = {"op": "incr", "path": path, "by": click.INT(by)}
    report_version(connect().apply(doc, [op]), as_json)


def _set_command(name: str, summary: str) -> click.Command:
    example = f"\b\nExample:\n  crdtd {name} notes/plan /tags urgent"

    @click.command(name, cls=TakesNegativeNumbers, help=f"{summary}\n\n{example}")
    @doc_argument
    @click.argument("path")
    @click.argument("value")
    @type_option("string", ())
    @json_option
    def command(doc: str, path: str, value: str, kind: str, as_json: bool) -> None:
        op = _operation(name, path, read_argument(value, kind), kind)
        report_version(connect().apply(doc, [op]), as_json)

    return command


include = _set_command("include", "Add to a set, creating it if it is missing.")
exclude = _set_command("exclude", "Remove from a set.")


@click.command()
@doc_argument
@click.argument("path", required=False)
@json_option
def rm(doc: str, path: str | None, as_json: bool) -> None:
    """Remove a value or a whole document, on every device.

    \b
    Examples:
      crdtd rm shopping /items/0
      crdtd rm shopping
    """
    if path == "":  # most likely an unset shell variable
        raise click.UsageError("PATH is empty. To remove the whole document, leave PATH out.")
    client = connect()
    version = client.apply(doc, [{"op": "remove", "path": path}]) if path else client.delete(doc)
    report_version(version, as_json)


@click.command()
@doc_argument
@file_argument
@click.option("--path", default="", metavar="PATH", help="Where in the document. Default: all.")
@type_option("json")
@base_option
@json_option
def put(doc: str, file: str, path: str, kind: str, base: str | None, as_json: bool) -> None:
    """Make a document equal to a JSON file.

    Only what differs is written, so it merges with edits made elsewhere. - is standard input.

    \b
    Examples:
      crdtd put settings settings.json
      crdtd put notes/plan plan.md --path /body --type text
    """
    value = read_file(file, kind)
    reply = connect().pipeline.put(doc, value, path=path, base=base, type=stored_type(kind))
    report_version(finish(reply, f"Writing {doc}"), as_json)


@click.command()
@doc_argument
@file_argument
@base_option
@json_option
def apply(doc: str, file: str, base: str | None, as_json: bool) -> None:
    """Apply a JSON Patch: all of it, or nothing.

    FILE holds an array of RFC 6902 operations or crdtd's own. - is standard input.

    \b
    Example:
      echo '[{"op": "move", "from": "/tasks/2", "path": "/tasks/0"}]' | crdtd apply todo -
    """
    ops = read_file(file, "json")
    if not isinstance(ops, list):
        raise Invalid(
            'A patch is an array, like [{"op": "add", "path": "/a", "value": 1}]. '
            "To store the file's value itself, use `crdtd put`."
        )
    report_version(
        finish(connect().pipeline.apply(doc, ops, base=base), f"Patching {doc}"), as_json
    )


def _look(client: Client, doc: str, path: str) -> Snapshot | None:
    try:
        return None if path.endswith("/-") else client.read(doc, path, types=True)
    except NotFound:
        return None


def _is_text(snapshot: Snapshot) -> bool:
    return isinstance(snapshot["value"], str) and "text" in snapshot["types"].values()


def _dismiss_rivals(client: Client, doc: str, path: str, base: str) -> str | None:
    """Setting a value settles a conflict there, which an edit of the shown text would not."""
    for conflict in client.conflicts(doc):
        if conflict["path"] == path:
            op = {"op": "resolve", "path": path, "keep": conflict["values"][0]["id"]}
            with suppress(NotFound):  # that value came after the base, so the conflict is news
                return client.apply(doc, [op], base=base)
    return None


def _operation(op: str, path: str, value: Any, kind: str) -> Operation:
    return {"op": op, "path": path, "value": value, **given(type=stored_type(kind))}
