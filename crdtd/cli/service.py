"""`crdtd service`: installs and removes the systemd units."""

import os
import pwd
import subprocess
from pathlib import Path

import click

from crdtd import locations
from crdtd.cli import units
from crdtd.cli.common import json_option
from crdtd.cli.output import print_json, say
from crdtd.client import Client, CrdtdError, DaemonUnreachable
from crdtd.config import load_config

LINGER_FOLDER = Path("/var/lib/systemd/linger")

system_option = click.option(
    "--system", is_flag=True, help="One daemon for the whole machine, under its own account."
)


@click.group()
def service() -> None:
    """Install or remove the systemd units."""


@service.command()
@system_option
@click.option("--no-start", is_flag=True, help="Only write the files; do not call systemd.")
@json_option
def install(system: bool, no_start: bool, as_json: bool) -> None:
    """Start the daemon now and at every login, or with --system at boot.

    Run it again after upgrading or moving crdtd.

    \b
    Examples:
      crdtd service install
      sudo crdtd service install --system
    """
    _check_rights(system)
    files = units.render(system)
    if not system:
        load_config()  # a mistake is clearer here than in the journal
    if not no_start:
        systemctl(system, "daemon-reload")  # without a systemd, fail before writing
        _check_socket_free(system)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    if not no_start:
        _start(system)
    if as_json:
        print_json({"files": list(map(str, files)), "started": not no_start})
        return
    say("\n".join(f"Wrote {path}" for path in files))
    if not no_start:
        say("crdtd is running. `crdtd invite` adds another machine." + _advice(system))


@service.command()
@system_option
@json_option
def uninstall(system: bool, as_json: bool) -> None:
    """Stop the daemon and remove its units. Documents and keys stay.

    \b
    Example:
      crdtd service uninstall
    """
    _check_rights(system)
    files = [path for path in units.destinations(system).values() if path.exists()]
    if files:
        systemctl(system, "disable", "--now", *(p.name for p in files if p.name in units.NAMES))
        for path in files:
            path.unlink()
        systemctl(system, "daemon-reload")
    if as_json:
        print_json({"files": list(map(str, files))})
    elif files:
        state = units.SYSTEM_STATE if system else locations.state_dir()
        say(f"Stopped crdtd and removed its units. Your documents stay in {state}.")
    else:
        say("The service is not installed.")


def _start(system: bool) -> None:
    if system:
        _run("systemd-sysusers", str(units.SYSUSERS_FILE))
    systemctl(system, "daemon-reload")
    systemctl(system, "enable", *units.NAMES)
    systemctl(system, "stop", *units.NAMES)
    systemctl(system, "start", *units.NAMES)


def _check_rights(system: bool) -> None:
    if system and os.geteuid() != 0:
        raise CrdtdError("--system needs root. Run the same command with sudo.")


def _check_socket_free(system: bool) -> None:
    """systemd would take the socket from a daemon that was started by hand."""
    if "active" in systemctl(system, "show", "--value", "-pActiveState", *units.NAMES).split():
        return
    socket = locations.SYSTEM_SOCKET if system else locations.daemon_socket()
    try:
        Client(socket, timeout=10).close()
    except DaemonUnreachable:
        return
    raise CrdtdError(f"A daemon already runs on {socket}. Stop that `crdtd run`, then try again.")


def _advice(system: bool) -> str:
    if system:
        return "\nTo let a user in, from their next login: sudo usermod -aG crdtd USER"
    if (LINGER_FOLDER / pwd.getpwuid(os.getuid()).pw_name).exists():
        return ""
    return (
        "\nIt runs while you are logged in. To keep it running from boot and after you log out,"
        "\nturn on lingering: loginctl enable-linger"
    )


def systemctl(system: bool, *arguments: str) -> str:
    scope = "--system" if system else "--user"
    try:
        return _run("systemctl", scope, *arguments)
    except CrdtdError as error:
        journal = "journalctl -u crdtd" if system else "journalctl --user -u crdtd"
        raise CrdtdError(
            f"{error}\nThe daemon's log is in `{journal}`. Without systemd, use `crdtd run`."
        ) from None


def _run(*command: str) -> str:
    # cron and some ssh sessions do not name the folder in which systemctl finds the user's manager.
    environment = os.environ | {"XDG_RUNTIME_DIR": str(locations.runtime_dir())}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise CrdtdError(f"{command[0]} is not installed.") from None
    if done.returncode:
        raise CrdtdError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout
