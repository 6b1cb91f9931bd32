"""What commands share: the connection, options and argument types."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from crdtd.cli.output import print_json, progress
from crdtd.client import Client, CrdtdError, Invalid, Reply, Timeout

T = TypeVar("T")

PROGRESS_SECONDS = 0.3
COMPLETION_SECONDS = 2
MAX_COMPLETIONS = 500

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def connect(**options: Any) -> Client:
    """Connect until the running command ends. A lost connection fails it, unless `reconnect`."""
    client = Client(**{"reconnect": 0, **options})
    click.get_current_context().call_on_close(client.close)
    return client


def report_version(version: str, as_json: bool) -> None:
    """A write that worked prints nothing, unless --json asks for its version."""
    if as_json:
        print_json({"version": version})


def finish(reply: Reply[T], label: str, detail: Callable[[], str] | None = None) -> T:
    """Return the result of `client.pipeline.…`, showing progress if it takes a while."""
    if not _arrives_soon(reply):
        with progress(label) as relabel:
            while not _arrives_soon(reply):
                if detail and (text := detail()):
                    relabel(f"{label}: {text}")
    return reply.result()


def _arrives_soon(reply: Reply[Any]) -> bool:
    try:
        reply.result(PROGRESS_SECONDS)
    except Timeout:
        return reply.done
    return True


def transfer(peer: dict[str, Any]) -> str:
    """How far a transfer from this peer has come, or nothing if there is none."""
    received, wanted = peer.get("received_pages", 0), peer.get("wanted_pages", 0)
    return f"{received:,} pages received, {wanted:,} to go" if wanted else ""


def transfers(client: Client) -> str:
    """A `detail` for `finish`: what is moving between this device and its peers."""
    return "; ".join(
        f"{peer['name']}: {transfer(peer) or format(peer['behind'], ',') + ' behind'}"
        for peer in client.status()["peers"]
        if peer["state"] == "syncing"
    )


class Checked(click.ParamType[Any]):
    """An argument that is read like the same setting in config.toml."""

    def __init__(self, name: str, reader: str) -> None:
        self.name = name
        self._reader = reader

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from crdtd import config  # most commands need no TOML parser

        try:
            return getattr(config, self._reader)(value)
        except Invalid as error:
            self.fail(str(error), param, ctx)


DURATION = Checked("duration", "parse_duration")  # gives seconds
ADDRESS = Checked("host:port", "check_address")
NAME = Checked("name", "check_name")

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(names: Callable[[Client, str], list[str]]) -> Completer:
    def complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
        try:
            with Client(reconnect=0, timeout=COMPLETION_SECONDS) as client:
                found = names(client, typed)
        except CrdtdError:
            return []
        return [name for name in found if name.startswith(typed) and name.isprintable()]

    return complete


@_completer
def complete_doc(client: Client, typed: str) -> list[str]:
    space, colon, prefix = typed.partition(":")
    if colon:
        docs = client.list(prefix, space=space, limit=MAX_COMPLETIONS)["docs"]
        return [f"{space}:{entry['doc'].removeprefix(space + ':')}" for entry in docs]
    spaces = [space["name"] for space in client.status()["spaces"]]
    docs = client.list(typed, limit=MAX_COMPLETIONS)["docs"] if "personal" in spaces else []
    return [entry["doc"] for entry in docs] + [f"{s}:" for s in spaces if s != "personal"]


@_completer
def complete_device(client: Client, typed: str) -> list[str]:
    return [peer["name"] for peer in client.status()["peers"]]


@_completer
def complete_space(client: Client, typed: str) -> list[str]:
    return [space["name"] for space in client.status()["spaces"]]


doc_argument = click.argument("doc", shell_complete=complete_doc)
space_option = click.option(
    "--space", metavar="SPACE", shell_complete=complete_space, help="The space, by its name here."
)
