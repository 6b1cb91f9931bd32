"""`conflicts` and `resolve`."""

import sys

import click

from crdtd.cli.common import complete_doc, connect, doc_argument, json_option, report_version
from crdtd.cli.output import paint, print_json, safe, table, to_json
from crdtd.client import Conflict, NotFound

PREVIEW_LENGTH = 60


@click.command()
@click.argument("doc", required=False, shell_complete=complete_doc)
@json_option
def conflicts(doc: str | None, as_json: bool) -> None:
    """Show values that devices wrote at the same time.

    Every device shows the same one; the others are kept until you resolve or overwrite it.

    \b
    Example:
      crdtd conflicts settings
    """
    result = connect().call("conflicts", doc=doc)
    if as_json:
        print_json(result)
    elif not result["conflicts"]:
        click.echo("No conflicts.")
    else:
        for conflict in result["conflicts"]:
            click.echo(_describe(conflict) + "\n")
        click.echo("Keep one value with: crdtd resolve DOC PATH ID")


@click.command()
@doc_argument
@click.argument("path")
@click.argument("keep", metavar="[ID]", required=False)
@json_option
def resolve(doc: str, path: str, keep: str | None, as_json: bool) -> None:
    """Settle a conflict by keeping one value.

    ID comes from `crdtd conflicts`. Without it, you are asked.

    \b
    Example:
      crdtd resolve settings /theme
    """
    client = connect()
    result = client.call("conflicts", doc=doc)
    conflict = next((each for each in result["conflicts"] if each["path"] == path), None)
    if conflict is None:
        raise NotFound(f"{doc} has no conflict at {path!r}. `crdtd conflicts` lists them.")
    op = {"op": "resolve", "path": path, "keep": keep or _ask(conflict)}
    # With the base, a value that arrives while the user thinks is not dismissed unseen.
    report_version(client.apply(doc, [op], base=result["version"]), as_json)


def _ask(conflict: Conflict) -> str:
    click.echo(_describe(conflict), err=True)
    if not sys.stdin.isatty():
        raise click.UsageError("Give the ID of the value to keep.")
    values = conflict["values"]
    number: int = click.prompt("Keep which number", type=click.IntRange(1, len(values)), err=True)
    return values[number - 1]["id"]


def _describe(conflict: Conflict) -> str:
    rows = [
        [
            f"{number} (shown)" if number == 1 else str(number),
            value["id"],
            value["device_name"] or "-",
            _preview(to_json(value["value"])),
        ]
        for number, value in enumerate(conflict["values"], 1)
    ]
    heading = f"{paint(conflict['doc'], 'bold')} {safe(conflict['path'])}"
    return "\n  ".join([heading, *table(["", "ID", "DEVICE", "VALUE"], rows)])


def _preview(text: str) -> str:
    return text if len(text) <= PREVIEW_LENGTH else text[: PREVIEW_LENGTH - 3] + "..."
