import json
import shlex
import subprocess

from tests.cli.terminal import COMMAND, Terminal


def test_each_small_change(shared, doc):
    for command in (
        "set /app/version 3.10",
        "set /app/offset -2.5 --type json",
        "push /items a",
        "push /items b",
        "set /items/0 c",
        "rm /items/1",
        "incr /n",
        "incr /n -3",
        "include /tags x",
        "include /tags y",
        "exclude /tags x",
    ):
        verb, *rest = command.split()
        assert shared.cli(verb, doc, *rest).stdout == ""
    assert json.loads(shared.cli("get", doc).stdout) == {
        "app": {"offset": -2.5, "version": "3.10"},
        "items": ["c"],
        "n": -2,
        "tags": ["y"],
    }
    assert shared.cli("ls", doc, "--path", "/n").stdout == f"{doc}\t-2\n"
    shared.cli("rm", doc)
    assert json.loads(shared.cli("ls", doc, "--json").stdout)["docs"] == []


def test_text_passes_through_pipes_exactly_and_stays_text(shared, doc):
    shared.cli("set", doc, "/body", "-", "--type", "text", input="one\n")
    shared.cli("set", doc, "/body", "-", input="one\n\x1btwo\n")
    assert shared.cli("get", doc, "/body", "--raw").stdout == "one\n\x1btwo\n"
    assert shared.call("get", doc=doc, types=True)["types"] == {"/body": "text"}


def test_put_and_apply(shared, doc, tmp_path):
    file = tmp_path / "in.json"
    file.write_text('{"a": [1, 2]}', "utf-16")
    base = json.loads(shared.cli("put", doc, file, "--json").stdout)["version"]
    shared.cli("apply", doc, "-", input='[{"op": "add", "path": "/a/0", "value": 0}]')
    shared.cli("apply", doc, "-", "--base", base, input='[{"op": "remove", "path": "/a/0"}]')
    assert shared.call("get", doc=doc)["value"] == {"a": [0, 2]}


def editor(script):
    return {"VISUAL": shlex.join(["sh", "-c", script, "editor"])}


def test_edit_keeps_what_arrived_meanwhile(shared, doc, tmp_path):
    shared.call("put", doc=doc, value={"mine": "old", "theirs": "old"})
    meanwhile = shlex.join([*COMMAND, "set", doc, "/theirs", "new"])
    script = f'{meanwhile} && sed -i "/mine/s/old/new/" "$1"'
    shared.cli("edit", doc, env=editor(script) | {"TMPDIR": str(tmp_path)})
    assert shared.call("get", doc=doc)["value"] == {"mine": "new", "theirs": "new"}
    assert not list(tmp_path.iterdir())


def test_a_failed_edit_keeps_the_file_and_says_how_to_save_it(shared, doc, tmp_path):
    env = editor("""echo '{"a": 1' > "$1" """) | {"TMPDIR": str(tmp_path)}
    failed = shared.cli("edit", doc, env=env, check=False)
    [kept] = tmp_path.iterdir()
    assert failed.returncode == 1 and f"{kept}, line 2, column 1" in failed.stderr
    kept.write_text('{"a": 1}')
    [advice] = [line for line in failed.stderr.splitlines() if line.startswith("  crdtd put")]
    shared.cli(*shlex.split(advice)[1:])
    assert shared.call("get", doc=doc)["value"] == {"a": 1}


def test_an_edit_on_an_expired_base_names_a_command_that_works(cluster, tmp_path):
    daemon = cluster.start(base_window="0.01s")
    daemon.call("put", doc="d", value={"a": 1})
    meanwhile = shlex.join([*COMMAND, "set", "d", "/b", "new"])
    env = editor(f"""{meanwhile}; sleep 0.05; echo '{{"a": 2}}' > "$1" """)
    failed = daemon.cli("edit", "d", env=env | {"TMPDIR": str(tmp_path)}, check=False)
    assert failed.returncode == 1 and "over all that has changed" in failed.stderr
    [advice] = [line for line in failed.stderr.splitlines() if line.startswith("  crdtd put")]
    daemon.cli(*shlex.split(advice)[1:])
    assert daemon.call("get", doc="d")["value"] == {"a": 2}


def test_an_interrupt_key_in_the_editor_does_not_end_the_edit(shared, doc):
    shared.call("put", doc=doc, value=1)
    env = shared.env | editor("""trap : INT QUIT; kill -INT 0; kill -QUIT 0; echo 2 > "$1" """)
    subprocess.run([*COMMAND, "edit", doc], env=env, start_new_session=True, check=True, timeout=60)
    assert shared.call("get", doc=doc)["value"] == 2


def test_edit_adds_no_final_newline_to_a_string(shared, doc):
    shared.call("put", doc=doc, value="one\ntwo")
    shared.cli("edit", doc, env=editor("""printf 'one\\nthree\\n' > "$1" """))
    assert shared.call("get", doc=doc)["value"] == "one\nthree"


def test_setting_a_text_settles_a_conflict_there(shared, doc):
    base = shared.call("put", doc=doc, value={})["version"]
    for text in ("one", "two"):
        shared.call("put", doc=doc, path="/t", value=text, type="text", base=base)
    assert shared.call("conflicts", doc=doc)["conflicts"]
    shared.cli("set", doc, "/t", "three")
    assert shared.call("get", doc=doc)["value"] == {"t": "three"}
    assert not shared.call("conflicts", doc=doc)["conflicts"]


def test_edit_opens_a_string_as_plain_text(shared, doc):
    shared.call("put", doc=doc, value={"title": "old"})
    shared.cli("edit", doc, "/title", env=editor("""echo 'a "new" one' > "$1" """))
    assert shared.call("get", doc=doc)["value"] == {"title": 'a "new" one'}


def test_watch_follows_a_value_across_a_restart(daemon):
    with (
        Terminal(daemon, "watch", "d", "/theme", "--raw") as values,
        Terminal(daemon, "watch", "d", "--json") as changes,
    ):
        values.expect("null")
        changes.expect('"value":null')
        daemon.restart()
        daemon.call("put", doc="d", value={"theme": "dark"})
        assert values.expect("dark\r\n").split() == ["null", "dark"]
        changes.expect('"value":{"theme":"dark"}')


def test_conflicts_are_listed_and_resolved(shared, doc):
    base = shared.call("put", doc=doc, value={"a": 0, "b": 0})["version"]
    for value in ("x", "y"):
        shared.call("put", doc=doc, value={"a": value, "b": value}, base=base)
    a, b = json.loads(shared.cli("conflicts", doc, "--json").stdout)["conflicts"]
    assert a["values"][1]["id"] in shared.cli("conflicts").stdout
    assert shared.cli("resolve", doc, "/a", check=False).returncode == 2
    shared.cli("resolve", doc, "/a", a["values"][1]["id"])
    with Terminal(shared, "resolve", doc, "/b") as terminal:
        terminal.expect("Keep which")
        terminal.type("2")
        terminal.finish()
    expected = {"a": a["values"][1]["value"], "b": b["values"][1]["value"]}
    assert shared.call("get", doc=doc)["value"] == expected
    assert shared.cli("conflicts", doc).stdout == "No conflicts.\n"
