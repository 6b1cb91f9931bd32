"""Talk to a crdtd daemon.

with Client() as client:
    client.put("settings", {"theme": "dark"})
    for change in client.watch("settings"):
        print(change.ops)
"""

from crdtd.client.clients import AsyncClient, BaseClient, Client
from crdtd.client.errors import ConnectionLost, DaemonUnreachable
from crdtd.client.patch import apply_patch, pointer, split_pointer
from crdtd.client.reply import Reply
from crdtd.client.results import Change, Conflict, Operation, Presence, Snapshot
from crdtd.client.transaction import Transaction
from crdtd.client.watch import Watch
from crdtd.errors import (
    CrdtdError,
    Invalid,
    NotFound,
    ReadOnly,
    Recovering,
    StaleBase,
    StorageError,
    TestFailed,
    Timeout,
    TooLarge,
    WrongType,
)

__all__ = [
    "AsyncClient",
    "BaseClient",
    "Change",
    "Client",
    "Conflict",
    "ConnectionLost",
    "CrdtdError",
    "DaemonUnreachable",
    "Invalid",
    "NotFound",
    "Operation",
    "Presence",
    "ReadOnly",
    "Recovering",
    "Reply",
    "Snapshot",
    "StaleBase",
    "StorageError",
    "TestFailed",
    "Timeout",
    "TooLarge",
    "Transaction",
    "Watch",
    "WrongType",
    "apply_patch",
    "pointer",
    "split_pointer",
]
