"""`crdtd completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell completion script.

    It completes commands, options, documents, spaces and devices.

    \b
    Examples:
      eval "$(crdtd completion bash)"    # in ~/.bashrc; zsh is alike
      crdtd completion fish > ~/.config/fish/completions/crdtd.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "crdtd", "_CRDTD_COMPLETE").source())
