"""The methods that show the past and bring it back."""

from crdtd.api.connection import Connection
from crdtd.api.registry import Params, method
from crdtd.api.writes import Written
from crdtd.space import taking_back


class RevertParams(Params):
    doc: str
    version: str
    since: str | None = None


@method("revert")
async def revert(connection: Connection, params: RevertParams) -> Written:
    """Undo the transaction that led to a version (or all after `since`), keeping later edits."""
    space, doc = connection.target(params.doc)
    return Written(await taking_back.revert(space, doc, params.version, params.since))
