"""`crdtd run`: the only command that imports the daemon."""

import click

from crdtd.cli.common import ADDRESS, NAME


@click.command()
@click.option("--name", type=NAME, help="What other devices call this one. Default: the host name.")
@click.option("--listen", type=ADDRESS, help="Where peers connect. Default: port 7464.")
@click.option(
    "--peer", "peers", type=ADDRESS, multiple=True, help="An address to dial. Repeatable."
)
@click.option("--discovery/--no-discovery", default=None, help="Use mDNS. Default: on.")
@click.option("--socket-group", type=NAME, help="A Unix group that may use the socket too.")
def run(
    name: str | None,
    listen: str | None,
    peers: tuple[str, ...],
    discovery: bool | None,
    socket_group: str | None,
) -> None:
    """Run the daemon in the foreground.

    Each option overrides the same key in config.toml.

    \b
    Examples:
      crdtd run
      crdtd run --name laptop --no-discovery --peer desktop.example:7464
    """
    from crdtd.config import load_config

    config = load_config(
        name=name,
        listen=listen,
        peers=peers or None,
        discovery=discovery,
        socket_group=socket_group,
    )

    from crdtd import daemon

    daemon.run(config)
