"""`crdtd mirror`: keeps a file or folder and its documents in step."""

import contextlib
import signal
import sys
from pathlib import Path

import click

from crdtd import locations
from crdtd.cli import units
from crdtd.cli.common import doc_argument
from crdtd.cli.output import safe, say
from crdtd.cli.service import systemctl
from crdtd.errors import CrdtdError
from crdtd.mirror.reconciler import Keep
from crdtd.mirror.runner import Mirror
from crdtd.mirror.state import State
from crdtd.mirror.targets import Target, choose_target

UNIT = """\
[Unit]
Description=crdtd mirror, which keeps files and documents in step
After=crdtd.socket

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=5
SyslogIdentifier=crdtd-mirror
NoNewPrivileges=yes
LockPersonality=yes
RestrictNamespaces=yes
RestrictRealtime=yes
SystemCallArchitectures=native
RestrictAddressFamilies=AF_UNIX

[Install]
WantedBy=default.target
"""


@click.command()
@doc_argument
@click.argument("file", type=click.Path(readable=False))
@click.option(
    "--keep",
    type=click.Choice(["file", "doc"]),
    help="The side that wins where the mirror would pause at the start.",
)
@click.option("--once", is_flag=True, help="Bring both sides in step, then exit.")
@click.option("--install", is_flag=True, help="Run it as a systemd user unit, now and at login.")
@click.option("--uninstall", is_flag=True, help="Remove that unit. Files and documents stay.")
def mirror(
    doc: str, file: str, keep: Keep | None, once: bool, install: bool, uninstall: bool
) -> None:
    """Keep an ordinary file and a document in step, both ways.

    Text merges by words and a .json file by keys. If FILE is a folder, DOC is a prefix, and each
    file in it is a document.

    \b
    Examples:
      crdtd mirror todo ~/todo.md
      crdtd mirror settings ~/.config/app/settings.json --keep doc
      crdtd mirror notes/ ~/Notes --install
    """
    if once + install + uninstall > 1:
        raise click.UsageError("Give only one of --once, --install and --uninstall.")
    if not doc or not file:
        raise click.UsageError("DOC and FILE cannot be empty.")
    target = choose_target(doc, file)
    if install:
        _install(target, keep)
    elif uninstall:
        _uninstall(target)
    elif paused := _run(target, keep, once=once):
        raise CrdtdError(f"Not everything is in step: {paused} paused.")


def _run(target: Target, keep: Keep | None, *, once: bool) -> int:
    """Return how many files are paused."""
    # Stopping is safe at any moment, as a crash has to be.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    path = locations.state_dir() / "mirrors" / f"{target.id}.db"
    with contextlib.closing(State(path)) as state:
        running = Mirror(target, state, lambda line: click.echo(safe(line), err=True), keep)
        running.run_once() if once else running.run()
        return len(running.troubles)


def _install(target: Target, keep: Keep | None) -> None:
    unit = _unit_path(target)
    text = _unit_text(target)
    try:
        systemctl(False, "daemon-reload")  # without a systemd, fail before changing anything
    except CrdtdError as error:
        cause = str(error).splitlines()[0]
        raise CrdtdError(f"{cause}\nWithout systemd, leave out --install.") from None
    if unit.exists():
        systemctl(False, "stop", unit.name)
    _run(target, keep, once=True)  # here, so that the unit never holds --keep
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(text, "utf-8")
    systemctl(False, "daemon-reload")
    systemctl(False, "enable", "--now", unit.name)
    say(f"Wrote {unit}\nThe mirror is running. Its messages: journalctl --user -u {unit.stem}")


def _uninstall(target: Target) -> None:
    unit = _unit_path(target)
    if not unit.exists():
        raise CrdtdError("No such mirror is installed. Give the DOC and FILE that installed it.")
    systemctl(False, "disable", "--now", unit.name)
    unit.unlink()
    systemctl(False, "daemon-reload")
    say(f"Stopped the mirror and removed {unit}. Files and documents stay.")


def _unit_text(target: Target) -> str:
    # systemd expands $ in arguments, unless the program's own path has made us turn that off.
    dollar = "$" if "$" in sys.executable else "$$"
    doc, file = (units.escape(word).replace("$", dollar) for word in target.arguments)
    text = UNIT.format(command=f'{units.program()} mirror -- "{doc}" "{file}"')
    return units.substitute(text, units.user_folders())


def _unit_path(target: Target) -> Path:
    return locations.config_home() / "systemd/user" / f"crdtd-mirror-{target.id}.service"
