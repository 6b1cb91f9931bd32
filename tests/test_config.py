import socket

import pytest

from crdtd import locations
from crdtd.config import load_config, parse_duration
from crdtd.errors import Invalid


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("CRDTD_HOME", str(tmp_path))
    return tmp_path / "config.toml"


def test_defaults_need_no_file(file):
    config = load_config()
    assert (config.name, config.listen, config.discovery) == (socket.gethostname(), None, True)
    assert (config.history, config.base_window) == (30 * 86400, 24 * 3600)


def test_options_override_the_file_which_overrides_defaults(file):
    text = '\ufeffname = "a"\r\npeer = ["[::1]:1", "b.example:2"]\nno-discovery = true\nhistory = 0'
    file.write_bytes(text.encode())
    config = load_config(name="b", discovery=None)
    assert (config.name, config.peers) == ("b", ("[::1]:1", "b.example:2"))
    assert (config.discovery, config.history) == (False, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('peers = ["a:1"]', "key 'peers': there is no such setting. Did you mean 'peer'?"),
        ("listen = 7464", "key 'listen': 7464 is not a string"),
        ('listen = "host:99999"', "key 'listen': 'host:99999' is not HOST:PORT"),
        ('peer = ["a:1", "b"]', "key 'peer': 'b' is not HOST:PORT"),
        ('discovery = "no"', "key 'discovery': 'no' is not a boolean"),
        ('history = "a month"', "key 'history': 'a month' is not a duration"),
        ("base_window = -1", "key 'base_window': -1 is not a duration"),
        ('name = "a\\u001b"', "key 'name': 'a\\x1b' is not a name"),
        ("discovery = true\nno-discovery = true", "another key already sets this"),
        ('name = "a"\nhistory = 30d', "line 2, column 13"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_problem(file, text, expected):
    file.write_text(text)
    with pytest.raises(Invalid) as caught:
        load_config()
    assert str(file) in str(caught.value)
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h30m", 5400), ("250ms", 0.25), ("1.5 d", 129600)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_client_finds_the_users_daemon_before_the_systems(tmp_path, monkeypatch):
    for name in ("CRDTD_HOME", "CRDTD_SOCKET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(locations, "SYSTEM_SOCKET", tmp_path / "system.sock")
    usual = tmp_path / "crdtd/crdtd.sock"
    assert locations.find_socket() == locations.daemon_socket() == usual
    for better in (tmp_path / "system.sock", tmp_path / "data/crdtd/crdtd.sock", usual):
        better.parent.mkdir(parents=True, exist_ok=True)
        better.touch()
        assert locations.find_socket() == better
    monkeypatch.setenv("CRDTD_HOME", str(tmp_path / "home"))
    assert locations.find_socket() == tmp_path / "home/crdtd.sock"
    monkeypatch.setenv("CRDTD_SOCKET", str(tmp_path / "chosen"))
    assert locations.find_socket() == locations.daemon_socket() == tmp_path / "chosen"
