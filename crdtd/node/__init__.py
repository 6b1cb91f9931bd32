"""One device: its identity, the spaces that it holds and its connections to their members."""

import socket
from collections.abc import Mapping

import trio

from crdtd.config import Config
from crdtd.node.contacts import Contacts
from crdtd.node.folder import Folder
from crdtd.node.memberships import Memberships
from crdtd.node.mending import Mender
from crdtd.node.network import Network
from crdtd.space import Space


class Node:
    """Make it inside trio, with the folder locked."""

    def __init__(self, folder: Folder, config: Config, listener: socket.socket) -> None:
        self.config = config
        self.memberships = Memberships(folder, config)
        self.mender = Mender(self.memberships)
        self.contacts = Contacts(folder)
        self.network = Network(self.memberships, self.contacts, listener)

    @property
    def device_id(self) -> str:
        return self.memberships.device

    def space(self, alias: str) -> Space:
        """Raises NotFound."""
        if (store := self.memberships.by_alias.get(alias)) is not None:
            return store
        return self.memberships.store(self.memberships.named(alias))

    def spaces(self) -> Mapping[str, Space]:
        return self.memberships.by_alias

    def device_name(self, device_id: str) -> str:
        """What the device calls itself, else the name that it joined under, else its id."""
        if device_id == self.device_id:
            return self.config.name
        rosters = (membership.roster for membership in self.memberships.all.values())
        grants = (r.ever_granted[device_id] for r in rosters if device_id in r.ever_granted)
        return self.contacts[device_id].name or next((grant.name for grant in grants), device_id)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Started once every space is open. Cancel it to close them."""
        try:
            async with trio.open_nursery() as nursery:
                await nursery.start(self.memberships.run)
                await nursery.start(self.mender.run)
                nursery.start_soon(self.network.run)
                nursery.start_soon(self.contacts.run)
                task_status.started()
        finally:
            self.contacts.save()
