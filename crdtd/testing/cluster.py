"""Several throwaway daemons and the network between them."""

from collections.abc import Sequence
from typing import Any, Self

from crdtd.testing.daemon import Daemon, eventually


class Cluster:
    """Makes daemons, and removes them all when it closes."""

    def __init__(self) -> None:
        self.daemons: list[Daemon] = []

    def start(self, name: str | None = None, **config: Any) -> Daemon:
        """Start an unpaired daemon."""
        return self._launch(name, config).start()

    def paired(self, devices: int | Sequence[str], **config: Any) -> list[Daemon]:
        """Start daemons, by number or by name, that share the space `personal`."""
        names = [None] * devices if isinstance(devices, int) else devices
        launched = [self._launch(name, config) for name in names]
        first, *others = [daemon.start() for daemon in launched]
        for other in others:
            first.pair(other)
        self.settle(*launched)
        return launched

    def partition(self, *groups: Sequence[Daemon]) -> None:
        """Let daemons talk only within their group. Those in no group form one more."""
        for daemon in self.daemons:
            ours = [daemon in group for group in groups]
            daemon.block(other for other in self.daemons if [other in g for g in groups] != ours)

    def heal(self) -> None:
        self.partition()

    def settle(self, *daemons: Daemon, space: str = "personal") -> None:
        """Wait until these daemons (by default, all that run) hold the same state."""
        chosen = daemons or [daemon for daemon in self.daemons if daemon.running]

        def agree() -> bool:
            spaces = (entry for daemon in chosen for entry in daemon.call("status")["spaces"])
            roots = [entry["root"] for entry in spaces if entry["name"] == space]
            return len(roots) == len(chosen) and len(set(roots)) == 1

        eventually(agree, f"{', '.join(daemon.name for daemon in chosen)} to hold the same state")

    def close(self) -> None:
        for daemon in self.daemons:
            daemon.close()

    def _launch(self, name: str | None, config: dict[str, Any]) -> Daemon:
        daemon = Daemon(name or f"device{len(self.daemons) + 1}", **config)
        self.daemons.append(daemon)
        daemon.launch()
        return daemon

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
