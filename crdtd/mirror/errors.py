"""Why a file cannot be mirrored for now. A message continues a sentence about the file."""

from crdtd.errors import CrdtdError


class Paused(CrdtdError):
    """The file and its document stay as they are until one of them changes."""


class Undecided(Paused):
    """Both sides have content and no common past, so the user must choose."""


class Unsettled(Paused):
    """What a save in progress looks like. It is worth a message only if it lasts."""


class Missing(Unsettled):
    """A file that was mirrored is gone. Its document is not."""


class Busy(Unsettled):
    """Another program is writing the file. No event will tell when it has finished."""
