"""HOST:PORT, where the host is a name, an IPv4 address or an IPv6 address in brackets."""

import socket
from contextlib import suppress
from typing import Any, NamedTuple, Self

from crdtd.errors import Invalid

DEFAULT_PORT = 7464


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, colon, port = text.rpartition(":")
        if not colon or text.endswith("]") or (":" in host and not host.endswith("]")):
            host, port = text, str(DEFAULT_PORT)
        if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65536):
            raise Invalid(f"{text!r} is not an address. Write HOST:PORT, such as nas:7464.")
        return cls(host.removeprefix("[").removesuffix("]"), int(port))

    @classmethod
    def of_socket(cls, name: tuple[Any, ...]) -> Self:
        """From `getpeername` and the like. A scope is kept by name, which outlasts a reboot."""
        host = name[0].removeprefix("::ffff:") if "." in name[0] else name[0]
        if len(name) == 4 and name[3]:
            scope = str(name[3])
            with suppress(OSError):
                scope = socket.if_indextoname(name[3])
            host = f"{host.partition('%')[0]}%{scope}"
        return cls(host, name[1])

    @property
    def is_numeric(self) -> bool:
        return ":" in self.host or self.host.replace(".", "").isdigit()

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or (self.is_numeric and self.host[:4] == "127.")

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("::", "0.0.0.0")

    @property
    def is_scoped(self) -> bool:
        return "%" in self.host

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
