"""Commands that change who belongs to which space."""

import shlex
import sys
import time
from typing import Any

import click

from crdtd.cli.common import (
    ADDRESS,
    DURATION,
    complete_device,
    complete_space,
    connect,
    finish,
    json_option,
    space_option,
)
from crdtd.cli.output import count, print_json, safe, say, table
from crdtd.client import Client, Invalid

POWERS = {
    "admin": "read and change every document, and invite and revoke devices",
    "writer": "read and change every document",
    "reader": "read every document",
}

space_argument = click.argument("name", shell_complete=complete_space)


@click.command()
@space_option
@click.option(
    "--role", type=click.Choice(list(POWERS)), help="Default: admin for personal, else writer."
)
@click.option("--uses", type=click.IntRange(min=1), help="How many devices may join. Default: 1.")
@click.option("--expires", type=DURATION, help="How long the code lasts. Default: 10m.")
@json_option
def invite(as_json: bool, **params: Any) -> None:
    """Print a code with which another device can join.

    \b
    Examples:
      crdtd invite
      crdtd invite --space fleet --role reader --uses 30 --expires 1d --json
    """
    made = connect().call("invite", **params)
    if as_json:
        return print_json(made)
    until = time.strftime("%H:%M on %Y-%m-%d", time.localtime(made["expires"]))
    via = f"--via {made['addresses'][0]}"
    say(
        f"This admits {count(made['uses'], 'device')} to the space {made['space']!r} as "
        f"{made['role']}, until {until}.\nThat role can {POWERS[made['role']]}.\n\n"
        "On the other machine, run:\n"
    )
    if made["discovery"]:
        return say(f"  crdtd join {made['code']}\n\nFrom another network, add {via}")
    return say(f"  crdtd join {made['code']} {via}")


@click.command()
@click.argument("code")
@click.option("--via", type=ADDRESS, help="The inviter's address, where mDNS does not reach.")
@click.option("--as", "alias", metavar="NAME", help="What to call the space on this device.")
@click.option("--merge", is_flag=True, help="Share the documents that are already here.")
@json_option
def join(code: str, via: str | None, alias: str | None, merge: bool, as_json: bool) -> None:
    """Join a space with a code from `crdtd invite`. Safe to repeat.

    \b
    Examples:
      crdtd join 7-guitar-orbit-lemon
      crdtd join 7-guitar-orbit-lemon --via desktop.example:7464 --as work
    """
    joined = _join(connect(), {"code": code, "via": via, "as": alias}, merge)
    if as_json:
        return print_json(joined)
    if joined["displaced"]:
        say(f"The space that had this name is kept as {joined['displaced']!r}.")
    return say(
        f"{'Already in' if joined['already'] else 'Joined'} {joined['space']!r} as "
        f"{joined['role']}, with {_listed(joined['members'])}."
    )


def _join(client: Client, params: dict[str, Any], merge: bool) -> Any:
    try:
        return finish(client.pipeline.call("join", merge=merge, **params), "Pairing")
    except Invalid as error:
        docs = error.details.get("unshared_docs")
        if not (isinstance(docs, int) and sys.stdin.isatty()):
            raise
        question = (
            f"{error.details['space']!r} already holds {count(docs, 'document')} here. "
            "Share with the members of the space that you are joining?"
        )
        if not click.confirm(safe(question), err=True):
            raise
    return _join(client, params, merge=True)


@click.command()
@click.argument("device", shell_complete=complete_device)
@space_option
@json_option
def revoke(device: str, space: str | None, as_json: bool) -> None:
    """Bar a device for good, by name or id.

    Without --space, from every space that this device administers. Open invitations to those
    spaces end too. What the device already holds cannot be taken back.

    \b
    Example:
      crdtd revoke old-laptop
    """
    done = connect().call("revoke", device=device, space=space)
    if as_json:
        return print_json(done)
    say(f"Revoked {done['device']['name']!r} from {_listed(done['spaces'])}.")
    if admitted := [member["name"] for member in done["admitted"]]:
        say(f"It admitted {_listed(admitted)}. Revoke any of them that you do not know.")
    if not done["not_told"]:
        return say("Every remaining member knows.")
    return say(
        f"Not yet told: {_listed([member['name'] for member in done['not_told']])}. "
        "Each accepts that device until it has met a member that knows."
    )


@click.group()
def space() -> None:
    """Create, list, leave and rotate spaces.

    \b
    Example:
      crdtd space create work
      crdtd invite --space work
      crdtd set work:plan /status draft
    """


@space.command()
@click.argument("name")
@click.option("--no-history", is_flag=True, help="Keep no deleted or overwritten values.")
@json_option
def create(name: str, no_history: bool, as_json: bool) -> None:
    """Found an empty space. Its documents are called NAME:DOC."""
    made = connect().call("space.create", name=name, history=not no_history)
    if as_json:
        return print_json(made)
    return say(f"Created {name!r}. Share it with `crdtd invite --space {shlex.quote(name)}`.")


@space.command("list")
@json_option
def list_spaces(as_json: bool) -> None:
    """Show every space and its members."""
    listing = connect().call("space.list")
    if as_json:
        return print_json(listing)
    rows = []
    for one in listing["spaces"]:
        rows += [[one["name"], m["name"], m["role"], m["id"]] for m in one["members"]]
        if one["role"] not in POWERS:
            rows.append([one["name"], "(this device)", (one["role"], "red"), ""])
    return click.echo("\n".join(table(["SPACE", "DEVICE", "ROLE", "ID"], rows)))


@space.command()
@space_argument
@click.option("--force", is_flag=True, help="Even with unsent changes, or as the only admin.")
@json_option
def leave(name: str, force: bool, as_json: bool) -> None:
    """Give up membership of a space and delete this device's copy."""
    done = connect().call("space.leave", name=name, force=force)
    return print_json(done) if as_json else say(f"Left {name!r} and deleted the copy here.")


@space.command()
@space_argument
@json_option
def rotate(name: str, as_json: bool) -> None:
    """Start a space afresh: the same documents, and this device as the only member.

    Use it when no admin is left, or one was stolen. Invite the devices that you trust; they join
    with --merge to bring along their unsent edits.
    """
    done = finish(connect().pipeline.call("space.rotate", name=name), "Copying")
    if as_json:
        return print_json(done)
    if done["displaced"]:
        say(f"The old space is kept as {done['displaced']!r} until you leave it.")
    return say(f"{name!r} is now a new space. Invite its members again; they join with --merge.")


@click.group()
def identity() -> None:
    """Manage this device's key."""


@identity.command()
@json_option
def reset(as_json: bool) -> None:
    """Give this device a new key, after its disk was cloned or it was revoked.

    Documents stay. So does membership of the spaces that this device administers; the others need
    a new invitation.
    """
    done = connect().call("identity.reset")
    if as_json:
        return print_json(done)
    say(f"This device is now {done['device']['id']}.")
    if done["to_rejoin"]:
        say(f"Ask for a new invitation to {_listed(done['to_rejoin'])}. The documents are kept.")
    if done["kept"]:
        say(f"If no other machine has the old key, run `crdtd revoke {done['previous']}`.")
    return None


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
