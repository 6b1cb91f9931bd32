"""What is remembered of other devices. Losing it costs a moment of discovery, never data."""

import time
from contextlib import suppress

import msgspec
import trio

from crdtd.errors import StorageError
from crdtd.net.addresses import Address
from crdtd.node.folder import Damaged, Folder, Record

_FILE = "peers.json"
_MAX_ADDRESSES = 4
_SAVE_DELAY_SECONDS = 0.1
_SAVE_INTERVAL_SECONDS = 1.0


class Contact(msgspec.Struct):
    name: str = ""
    addresses: list[Address] = []  # the last that worked comes first
    last_seen: float | None = None


class _Saved(Record):
    devices: dict[str, Contact]


class Contacts:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._devices: dict[str, Contact] = {}
        self._changed = trio.Event()
        with suppress(Damaged):
            if saved := folder.load(_FILE, _Saved):
                self._devices = saved.devices

    def __getitem__(self, device: str) -> Contact:
        return self._devices.get(device) or Contact()

    def owner(self, address: Address) -> str | None:
        return next((d for d, known in self._devices.items() if address in known.addresses), None)

    def remember(self, device: str, address: Address, name: str = "") -> None:
        contact = self._devices.setdefault(device, Contact())
        if contact.addresses[:1] == [address] and name in ("", contact.name):
            return
        if owner := self.owner(address):
            self._devices[owner].addresses.remove(address)
        contact.addresses = [address, *contact.addresses][:_MAX_ADDRESSES]
        contact.name = name or contact.name
        self._changed.set()

    def saw(self, device: str) -> None:
        self._devices.setdefault(device, Contact()).last_seen = round(time.time())
        self._changed.set()

    def save(self) -> None:
        if self._changed.is_set():
            self._changed = trio.Event()
            with suppress(StorageError):
                self._folder.save(_FILE, _Saved(self._devices))

    async def run(self) -> None:
        """Save changes, a little late so that a reconnection never waits for the disk."""
        while True:
            await self._changed.wait()
            await trio.sleep(_SAVE_DELAY_SECONDS)
            self.save()
            await trio.sleep(_SAVE_INTERVAL_SECONDS)
