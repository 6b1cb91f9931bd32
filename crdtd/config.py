"""The daemon's settings: defaults, then config.toml, then the command line."""

import difflib
import re
import socket
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crdtd import locations
from crdtd.errors import Invalid

MAX_NAME_LENGTH = 64
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
_NUMBER = r"\d{1,12}(?:\.\d+)?"
_DURATION_PART = rf"({_NUMBER}) *(ms|[smhdwy]) *"


@dataclass(frozen=True)
class Config:
    name: str = field(default_factory=socket.gethostname)
    listen: str | None = None  # None: every interface, on the default port or else a free one
    peers: tuple[str, ...] = ()
    discovery: bool = True
    history: float = 30 * UNIT_SECONDS["d"]
    base_window: float = 24 * UNIT_SECONDS["h"]
    metrics: str | None = None
    socket_group: str | None = None


def load_config(**overrides: Any) -> Config:
    """Read config.toml, if there is one. Overrides are `Config` fields; None means not given."""
    given = {key: value for key, value in overrides.items() if value is not None}
    return Config(**(_read_settings(locations.config_file()) | given))


def parse_duration(value: object) -> float:
    """Return the seconds in "90s", "1h30m", "30d" or a bare number of seconds."""
    text = str(value).strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise Invalid(f'{value!r} is not a duration. Write it like "90s", "10m", "24h" or "30d".')
    return sum(float(n) * UNIT_SECONDS[unit] for n, unit in re.findall(_DURATION_PART, text))


def check_address(value: object) -> str:
    """Return `value` if it is HOST:PORT, with an IPv6 host in brackets."""
    match = re.fullmatch(r"(?:\[[\w:.%-]+\]|[\w.-]+):([0-9]{1,5})", _text(value))
    if not match or int(match[1]) > 65535:
        raise Invalid(
            f'{value!r} is not HOST:PORT. Write it like "192.0.2.7:7464" or "[2001:db8::7]:7464".'
        )
    return match[0]


def check_name(value: object) -> str:
    name = _text(value)
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise Invalid(f"{value!r} is not a name. Use 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{value!r} is not a string. Put the value in double quotes.")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"{value!r} is not a boolean. Write true or false, without quotes.")
    return value


def _addresses(value: object) -> tuple[str, ...]:
    return tuple(map(check_address, value if isinstance(value, list) else [value]))


# Each key, with its `Config` field and its reader. A key may be spelt with "-" for "_".
_KEYS: dict[str, tuple[str, Callable[[object], object]]] = {
    "name": ("name", check_name),
    "listen": ("listen", check_address),
    "peer": ("peers", _addresses),
    "discovery": ("discovery", _flag),
    "no_discovery": ("discovery", lambda value: not _flag(value)),
    "history": ("history", parse_duration),
    "base_window": ("base_window", parse_duration),
    "metrics": ("metrics", check_address),
    "socket_group": ("socket_group", check_name),
}


def _read_settings(path: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in _read_toml(path).items():
        try:
            name, read = _look_up(key)
            if name in settings:
                raise Invalid("another key already sets this. Remove one of them.")
            settings[name] = read(value)
        except Invalid as error:
            raise Invalid(f"{path}: key {key!r}: {error}") from None
    return settings


def _look_up(key: str) -> tuple[str, Callable[[object], object]]:
    if entry := _KEYS.get(key.replace("-", "_")):
        return entry
    close = difflib.get_close_matches(key, _KEYS, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(_KEYS)}."
    raise Invalid(f"there is no such setting. {hint}")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8. Save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise Invalid(f"{path} is not valid TOML: {error}.") from None
