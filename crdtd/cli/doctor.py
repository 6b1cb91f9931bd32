"""`crdtd doctor`: what is wrong, and what to do about it."""

import click

from crdtd.cli.common import connect, finish, json_option
from crdtd.cli.output import paint, print_json, safe
from crdtd.client import DaemonUnreachable

COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@json_option
@click.pass_context
def doctor(context: click.Context, as_json: bool) -> None:
    """Find out why a device does not sync. Exits with 1 if there is a problem.

    \b
    Example:
      crdtd doctor
    """
    try:
        diagnosis = finish(connect().pipeline.call("doctor"), "Looking")
    except DaemonUnreachable as error:
        finding = {"level": "problem", "kind": "not_running", "message": str(error)}
        diagnosis = {"healthy": False, "findings": [finding]}
    if as_json:
        print_json(diagnosis)
    else:
        for finding in diagnosis["findings"]:
            label = paint(finding["level"].ljust(7), COLOURS[finding["level"]])
            click.echo(f"{label}  {safe(finding['message'])}")
    context.exit(0 if diagnosis["healthy"] else 1)
