"""What holds for every command: exit status, errors, escaping, completion and start-up."""

import json
import subprocess

import click
import pytest

from crdtd import __version__
from crdtd.cli import COMMANDS, crdtd
from tests.cli.terminal import COMMAND, Terminal


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("get missing", 3, "missing"),
        ("put d /no/such/file", 1, "/no/such/file: No such file"),
        ("set d no-slash x", 1, "/"),
        ("set d /a NaN --type json", 1, "not a finite number"),
        ("set d /a --jsno", 2, "No such option"),
        ("incr d /n 1.5", 2, "not a valid integer"),
        ("wait --timeout 50ms", 1, "peer"),
        ("stauts", 2, "status"),
    ],
)
def test_a_failure_has_its_exit_status_and_a_message(shared, command, status, message):
    done = shared.cli(*command.split(), check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr and "Traceback" not in done.stderr


def test_an_unset_shell_variable_does_not_remove_the_document(shared, doc):
    shared.call("put", doc=doc, value={"a": 1})
    assert shared.cli("rm", doc, "", check=False).returncode == 2
    assert shared.call("get", doc=doc)["value"] == {"a": 1}


def test_a_closed_pipe_is_quiet(shared, doc):
    shared.call("put", doc=doc, value={"big": "x" * 500_000})
    pipeline = ["sh", "-c", '"$@" | head -c 1', "sh", *COMMAND, "get", doc]
    done = subprocess.run(pipeline, env=shared.env, capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"{", b"")


def test_output_that_cannot_be_written_is_one_plain_failure(shared):
    env = shared.env | {"PYTHONUNBUFFERED": ""}
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "status"], env=env, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"crdtd: No space left on device.\n")


def test_values_cannot_command_the_terminal(shared, doc):
    hostile = "\x1b]0;title\x07\x9b2J\u202e[red]"
    shared.call("put", doc=doc, value={"x": hostile})
    for args in (["get", doc, "/x", "--raw"], ["ls", doc, "--path", "/x"], ["get", doc]):
        with Terminal(shared, *args) as terminal:
            shown = terminal.finish()
        assert "[red]" in shown and not set(shown) & set("\x1b\x07\x9b\u202e")
    assert json.loads(shown) == {"x": hostile}


def test_colour_is_for_terminals_that_want_it(shared):
    with Terminal(shared, "status") as plain, Terminal(shared, "status", NO_COLOR="1") as muted:
        assert "\x1b[" in plain.finish()
        assert "\x1b" not in muted.finish() + shared.cli("status").stdout


def test_bash_completes_document_names(shared):
    shared.call("put", doc="notes/plan", value={})
    assert "_CRDTD_COMPLETE" in shared.cli("completion", "bash").stdout
    env = {"_CRDTD_COMPLETE": "bash_complete", "COMP_WORDS": "crdtd get no", "COMP_CWORD": "2"}
    assert shared.cli(env=env).stdout == "plain,notes/plan\n"


def test_get_imports_nothing_heavy(shared, doc):
    shared.call("put", doc=doc, value={})
    trace = shared.cli("get", doc, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "click" in imported
    assert not imported & {"trio", "anyio", "asyncio", "rich", "cryptography", "zeroconf", "cbor2"}


def test_version(shared):
    assert shared.cli("--version").stdout == f"crdtd {__version__}\n"


def test_every_command_loads_and_has_help():
    context = click.Context(crdtd)
    assert all(crdtd.get_command(context, name).help for name in COMMANDS)
