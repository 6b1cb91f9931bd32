"""Fits the shipped unit files to this installation."""

import os
import re
import sys
from pathlib import Path

from crdtd import locations
from crdtd.errors import Invalid

NAMES = ("crdtd.socket", "crdtd.service")
SYSTEM_STATE = Path("/var/lib/crdtd")
SYSUSERS_FILE = Path("/etc/sysusers.d/crdtd.conf")

_TEMPLATES = Path(__file__).with_name("systemd")  # in a checkout, a link to the top-level folder
_HIDDEN_FROM_SYSTEM_UNIT = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")
_FOLDER_VARIABLES = ("CRDTD_HOME", "CRDTD_SOCKET", "XDG_DATA_HOME", "XDG_CONFIG_HOME")


def destinations(system: bool) -> dict[str, Path]:
    """Where each template is installed."""
    if system:
        units = {f"system/{name}": Path("/etc/systemd/system", name) for name in NAMES}
        return units | {"system/sysusers.conf": SYSUSERS_FILE}
    return {f"user/{name}": locations.config_home() / "systemd/user" / name for name in NAMES}


def render(system: bool) -> dict[Path, str]:
    """The text of each file to install."""
    if system:
        _check_visible_to_system()
    settings = {r"^ExecStart=\S+": f"ExecStart={program()}"} | ({} if system else user_folders())
    return {
        destination: substitute((_TEMPLATES / template).read_text("utf-8"), settings)
        for template, destination in destinations(system).items()
    }


def substitute(text: str, settings: dict[str, str]) -> str:
    for pattern, line in settings.items():
        text = re.sub(pattern, line, text, flags=re.MULTILINE)  # `escape` allows no backslash
    return text


def program() -> str:
    # ":" stops systemd from expanding $; -P stops Python from importing the working folder.
    no_variables = ":" if "$" in sys.executable else ""
    return f'"{no_variables}{escape(sys.executable)}" -P -m crdtd'


def user_folders() -> dict[str, str]:
    """Carry over the variables that move crdtd's folders, so that daemon and shell agree."""
    chosen = {name: os.environ[name] for name in _FOLDER_VARIABLES if os.environ.get(name)}
    lines = "".join(
        f'\nEnvironment="{name}={escape(os.path.abspath(path))}"' for name, path in chosen.items()
    )
    settings = {r"^\[Service\]": f"[Service]{lines}"}
    if "CRDTD_HOME" in chosen or "CRDTD_SOCKET" in chosen:
        settings["^ListenStream=.*"] = f"ListenStream={escape(str(locations.daemon_socket()))}"
    return settings


def escape(path: str) -> str:
    if not path.isprintable() or re.search(r"""["'\\]""", path):
        raise Invalid(
            f"A unit file cannot hold the path {path!r}. "
            "Use one without quotes, backslashes or control characters."
        )
    return path.replace("%", "%%")


def _check_visible_to_system() -> None:
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__)):
        if any(map(path.is_relative_to, _HIDDEN_FROM_SYSTEM_UNIT)):
            raise Invalid(
                f"The system service cannot read {path}, which is in a private folder. Install "
                "crdtd for everyone, such as in a virtual environment at /opt/crdtd, and use that."
            )
