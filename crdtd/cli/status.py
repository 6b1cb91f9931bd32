"""`status` and `wait`."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import click

from crdtd.cli.common import (
    DURATION,
    connect,
    finish,
    json_option,
    space_option,
    transfer,
    transfers,
)
from crdtd.cli.output import Cell, count, paint, print_json, safe, table
from crdtd.client import Client, CrdtdError, DaemonUnreachable

Status = dict[str, Any]

ANSWER_SECONDS = 30  # a monitor must hear about a stuck daemon, not hang with it
REFRESH_SECONDS = 0.5
SHORT_ID = 12
BAR_WIDTH = 10
STATE_COLOURS = {"synced": "green", "syncing": "yellow", "offline": "dim"}


@click.command()
@click.option("--watch", is_flag=True, help="Keep the view up to date, until Ctrl-C.")
@click.option("--check", is_flag=True, help="Exit with 1 on an alarm, or if no peer is reachable.")
@json_option
def status(watch: bool, check: bool, as_json: bool) -> None:
    """Show this device, its spaces and its peers.

    \b
    Examples:
      crdtd status --watch
      crdtd status --check > /dev/null || echo "crdtd needs attention"
    """
    if watch and check:
        raise click.UsageError("--check reports once, so it cannot go with --watch.")
    if watch:
        _watch(connect(timeout=ANSWER_SECONDS, reconnect=REFRESH_SECONDS), as_json)
        return
    current = connect(timeout=ANSWER_SECONDS).status()
    if as_json:
        print_json(current)
    else:
        click.echo(render(current, time.time()))
    if check and (found := problems(current)):
        raise CrdtdError(" ".join(found))


@click.command()
@space_option
@click.option("--peers", type=click.IntRange(0), help="How many. Default: all that are connected.")
@click.option("--timeout", type=DURATION, help="Fail after this long, such as 30s.")
@json_option
def wait(space: str | None, peers: int | None, timeout: float | None, as_json: bool) -> None:
    """Wait until peers have your changes, and you have theirs.

    It returns once both sides have them on disk, and needs at least one peer.

    \b
    Example:
      crdtd wait --timeout 1m && systemctl suspend
    """
    client = connect()
    reply = client.pipeline.wait(space=space, peers=peers, timeout=timeout)
    finish(reply, "Waiting for peers", lambda: transfers(client))
    if as_json:
        print_json({})


def problems(status: Status) -> list[str]:
    """What `--check` fails for. One sleeping laptop among reachable peers is normal."""
    found = [alarm["message"] for alarm in status["alarms"]]
    if status["peers"] and all(peer["state"] == "offline" for peer in status["peers"]):
        found.append("No peer is reachable. `crdtd doctor` says why.")
    return found


def render(status: Status, now: float) -> str:
    device = status["device"]
    heading = f"{paint(device['name'], 'bold')} ({safe(device['id'][:SHORT_ID])})"
    spaces = [_space_row(space) for space in status["spaces"]]
    peers = [_peer_row(peer, now) for peer in status["peers"]]
    sections = [
        [f"{heading}, listening on {safe(device['address'])}"],
        table(["SPACE", "ROLE", "DOCUMENTS", "CONFLICTS", "ROOT"], spaces),
        table(["PEER", "STATE", "ADDRESS", "BEHIND", "LAST SEEN", ""], peers)
        if peers
        else ["No peers yet. `crdtd invite` adds another machine."],
        list(_notes(status)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _space_row(space: dict[str, Any]) -> list[Cell]:
    conflicts = (f"{space['conflicts']:,}", "yellow" if space["conflicts"] else "")
    return [space["name"], space["role"], f"{space['docs']:,}", conflicts, space["root"][:SHORT_ID]]


def _peer_row(peer: dict[str, Any], now: float) -> list[Cell]:
    return [
        peer["name"],
        (peer["state"], STATE_COLOURS.get(peer["state"], "")),
        peer["address"] or "-",
        count(peer["behind"], "change") if peer["behind"] else "-",
        _ago(peer["last_seen"], now) if peer["state"] == "offline" else "now",
        _progress(peer),
    ]


def _progress(peer: dict[str, Any]) -> str:
    if not (text := transfer(peer)):
        return ""
    filled = BAR_WIDTH * peer["received_pages"] // (peer["received_pages"] + peer["wanted_pages"])
    return f"[{'#' * filled:{BAR_WIDTH}}] {text}"


def _ago(then: float | None, now: float) -> str:
    if not then:
        return "never"
    for unit, seconds in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if now - then >= seconds:
            return f"{count(math.floor((now - then) / seconds), unit)} ago"
    return "just now"


def _notes(status: Status) -> Iterator[str]:
    for alarm in status["alarms"]:
        yield f"{paint('Alarm:', 'red')} {safe(alarm['message'])}"
    for warning in status["warnings"]:
        yield f"{paint('Warning:', 'yellow')} {safe(warning['message'])}"
    for peer in status["peers"]:
        if peer["error"]:
            yield safe(f"{peer['name']}: {peer['error']}")
    offline = {peer["name"] for peer in status["peers"] if peer["state"] == "offline"}
    for space in status["spaces"]:
        if absent := [name for name in space["holding_collection"] if name in offline]:
            yield safe(f"{space['name']}: deleted data is kept until {', '.join(absent)} is back.")
    if any(space["conflicts"] for space in status["spaces"]):
        yield "`crdtd conflicts` shows the values in conflict."


def _watch(client: Client, as_json: bool) -> None:
    if as_json:
        _on_each_change(client, lambda status: status, lambda s: print_json(s, pretty=False))
    elif not sys.stdout.isatty():
        _on_each_change(client, _view, lambda text: click.echo(text + "\n"))
    else:
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False) as live:
            _on_each_change(client, _view, lambda t: live.update(Text.from_ansi(t), refresh=True))


def _view(status: Status) -> str:
    return safe(status["error"]) if "error" in status else render(status, time.time())


def _on_each_change(
    client: Client, view: Callable[[Status], Any], show: Callable[[Any], object]
) -> None:
    shown = None
    while True:
        try:
            current = view(client.status())
        except DaemonUnreachable as error:
            current = view({"error": str(error)})
        if current != shown:
            show(shown := current)
        time.sleep(REFRESH_SECONDS)
