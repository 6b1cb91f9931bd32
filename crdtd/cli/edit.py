"""`crdtd edit`."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from crdtd.cli.common import connect, doc_argument, json_option, report_version
from crdtd.cli.inputs import parse
from crdtd.cli.output import complain, to_json
from crdtd.errors import CrdtdError, Invalid, StaleBase

_KEYBOARD_SIGNALS = signal.SIGINT, signal.SIGQUIT


@click.command()
@doc_argument
@click.argument("path", default="")
@json_option
def edit(doc: str, path: str, as_json: bool) -> None:
    """Edit a document in $VISUAL or $EDITOR.

    Only your changes are saved, so edits that arrive meanwhile survive. A string opens as plain
    text, anything else as JSON.

    \b
    Examples:
      crdtd edit settings
      crdtd edit notes/plan /body
    """
    with connect() as client, client.watch(doc, path) as opened:
        value, base = opened.value if opened.exists else {}, opened.version
    draft = Draft(value)
    try:
        edited = draft.edit()
        version = connect().put(doc, edited, path=path, base=base) if draft.changed() else base
    except BaseException as error:
        if draft.changed():
            complain(draft.rescue_advice(doc, path, None if isinstance(error, StaleBase) else base))
        else:
            draft.discard()
        raise
    draft.discard()
    report_version(version, as_json)


class Draft:
    """The file that the user edits."""

    def __init__(self, value: Any) -> None:
        self._is_string = isinstance(value, str)
        self._original: bytes = (
            value if self._is_string else to_json(value, pretty=True) + "\n"
        ).encode()
        descriptor, name = tempfile.mkstemp(".txt" if self._is_string else ".json", "crdtd-")
        with open(descriptor, "wb") as file:
            file.write(self._original)
        self._file = Path(name)

    def edit(self) -> Any:
        """Run the editor, again if the user wants to mend a syntax error."""
        while True:
            _run_editor(self._file)
            try:
                return parse(self._read(), "string" if self._is_string else "json", str(self._file))
            except Invalid as error:
                if not sys.stdin.isatty():
                    raise
                complain(str(error))
                click.confirm("Edit it again?", default=True, abort=True, err=True)

    def changed(self) -> bool:
        return self._file.exists() and self._read() != self._original

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)

    def rescue_advice(self, doc: str, path: str, base: str | None) -> str:
        command = ["crdtd", "put", doc, str(self._file)]
        command += ["--base", base] if base else []
        command += ["--path", path] if path else []
        command += ["--type", "string"] if self._is_string else []
        how = "To save it" if base else "To save it over all that has changed since you opened it"
        return f"Your edit is kept in {self._file}. {how}:\n  {shlex.join(command)}"

    def _read(self) -> bytes:
        data = self._file.read_bytes()
        # Editors end a file with a newline, which a string without one should not gain.
        return data if self._original.endswith(b"\n") else data.removesuffix(b"\n")


def _run_editor(file: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Keys such as Emacs's C-g signal the whole terminal, and are meant for the editor alone.
    handlers = {number: signal.signal(number, lambda *_: None) for number in _KEYBOARD_SIGNALS}
    try:
        # The variable may hold options too, so the shell reads it, as it does for git.
        status = subprocess.call(["/bin/sh", "-c", f'trap : INT QUIT; {editor} "$1"', "sh", file])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if status:
        raise CrdtdError(f"The editor `{editor}` exited with {status}, so nothing was saved.")
