"""The `crdtd` command. A command's module is imported only when it is used, to start quickly."""

import contextlib
import importlib
import os
import signal
import sys
from typing import NoReturn

import click

from crdtd import __version__
from crdtd.cli.output import complain
from crdtd.errors import CrdtdError, NotFound

EXIT_FAILED = 1
EXIT_NOT_FOUND = 3

# Each command, as "module:attribute" within this package, in the order of the help.
COMMANDS = {
    "run": "run:run",
    "service": "service:service",
    "status": "status:status",
    "doctor": "doctor:doctor",
    "invite": "membership:invite",
    "join": "membership:join",
    "revoke": "membership:revoke",
    "space": "membership:space",
    "identity": "membership:identity",
    "ls": "read:ls",
    "get": "read:get",
    "watch": "read:watch",
    "set": "write:set_",
    "push": "write:push",
    "incr": "write:incr",
    "include": "write:include",
    "exclude": "write:exclude",
    "rm": "write:rm",
    "put": "write:put",
    "apply": "write:apply",
    "edit": "edit:edit",
    "conflicts": "conflicts:conflicts",
    "resolve": "conflicts:resolve",
    "history": "history:history",
    "diff": "history:diff",
    "revert": "history:revert",
    "restore": "history:restore",
    "mirror": "mirror:mirror",
    "wait": "status:wait",
    "backup": "backups:backup",
    "import": "backups:import_",
    "verify": "backups:verify",
    "unfork": "backups:unfork",
    "completion": "completion:completion",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx)
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="crdtd %(version)s")
def crdtd() -> None:
    """Keep JSON documents in step between your machines, with no server.

    \b
    Get started:
      crdtd service install           run the daemon, on each machine
      crdtd invite                    prints the command for the other machine
      crdtd set settings /theme dark
      crdtd get settings /theme       on either machine

    DOC is NAME or SPACE:NAME. PATH is a JSON Pointer, such as /tasks/0/title.
    Exit status: 0 done, 1 failed, 2 wrong usage, 3 no such document or path.
    """


def main() -> NoReturn:
    try:
        status = crdtd.main(prog_name="crdtd", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        status = 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("CRDTD_DEBUG"):
            raise
        complain(_describe(error))
        status = EXIT_NOT_FOUND if isinstance(error, NotFound) else EXIT_FAILED
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or output that could not be written fails again at exit
    sys.exit(status)


def _describe(error: Exception) -> str:
    if isinstance(error, CrdtdError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Unexpected {error!r}. This is a bug; CRDTD_DEBUG=1 shows where it happened."
