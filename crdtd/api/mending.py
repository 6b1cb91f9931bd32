"""Socket methods that check stores and end forks."""

import msgspec

from crdtd.api.backups import Contents, Held, SpaceParams, chosen
from crdtd.api.connection import Connection, label
from crdtd.api.registry import method
from crdtd.errors import StorageError
from crdtd.node import mending
from crdtd.node.memberships import DEFAULT_SPACE


class Verified(msgspec.Struct):
    name: str
    pages: int
    records: int
    problems: list[str]


class Verdict(msgspec.Struct):
    intact: bool
    spaces: list[Verified]


@method("verify", in_order=False)
async def verify(connection: Connection, params: SpaceParams) -> Verdict:
    """Check every stored byte of one space or all. A damaged store is then rebuilt."""
    node, spaces = connection.node, []
    for held in chosen(node.memberships, params.space):
        pages, records, problems = 0, 0, list(node.mender.problems(held))
        try:
            pages, records = await mending.verify(node.memberships.store(held))
        except StorageError as error:
            problems = [str(error)]
        spaces.append(Verified(held.alias, pages, records, problems))
    return Verdict(not any(space.problems for space in spaces), spaces)


class UnforkParams(SpaceParams):
    discard: bool = False


class Unforked(Contents):
    copies: list[str]
    """New documents that hold the values which had lost a conflict."""


@method("unfork")
async def unfork(connection: Connection, params: UnforkParams) -> Unforked:
    """Write the changes since a fork anew or, with `discard`, fetch the whole space again."""
    held = connection.node.memberships.named(params.space or DEFAULT_SPACE)
    docs, copies = await connection.node.mender.unfork(held, discard=params.discard)
    return Unforked([Held(held.alias, docs)], [label(held.alias, name) for name in copies])
