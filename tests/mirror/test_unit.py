import sys

from tests.cli.test_service import in_user_session, needs_systemd  # noqa: F401

# The session's namespace has no network but loopback.
SESSION = """
crdtd() { "$PYTHON" -m crdtd "$@"; }
crdtd service install
crdtd set "$DOC" "" theirs --type text
crdtd mirror "$DOC" "$FILE" --install 2>&1 || echo refused
crdtd mirror "$DOC" "$FILE" --install --keep file
crdtd mirror "$DOC" "$FILE" --install
cat "$HOME"/.config/systemd/user/crdtd-mirror-*.service

printf " and more" >> "$FILE"
until [ "$(crdtd get "$DOC" --raw)" = "ours and more" ]; do sleep 0.1; done
crdtd mirror "$DOC" "$FILE" --uninstall
crdtd mirror "$DOC" "$FILE" --once
"""


@needs_systemd
def test_a_mirror_runs_as_a_user_unit(in_user_session, tmp_path):  # noqa: F811
    path = tmp_path / "my ${HOME} 100%h.md"
    path.write_text("ours")
    done = in_user_session(SESSION, PYTHON=sys.executable, DOC="$USER; %n", FILE=str(path))

    assert done.returncode == 0, (done.stdout, done.stderr)
    assert "--keep file or --keep doc.\nrefused" in done.stdout
    [command] = [line for line in done.stdout.splitlines() if line.startswith("ExecStart=")]
    assert "--keep" not in command
    assert not list((tmp_path / ".config").rglob("crdtd-mirror-*"))
