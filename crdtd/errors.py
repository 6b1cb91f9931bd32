"""The errors that the daemon reports and the client raises. Messages name cause and remedy."""


class CrdtdError(Exception):
    """A request failed and changed nothing. `kind` is its stable name on the socket."""

    kind = "internal"

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = details


class Invalid(CrdtdError):
    """The request is malformed, or asks for something that cannot be done."""

    kind = "invalid"


class NotFound(CrdtdError):
    """No such space, document, path or device."""

    kind = "not_found"


class WrongType(CrdtdError):
    """The value at the path does not support the operation."""

    kind = "wrong_type"


class TestFailed(CrdtdError):
    """A `test` operation found another value."""

    __test__ = False  # keeps pytest from collecting it in apps' suites
    kind = "test_failed"


class StaleBase(CrdtdError):
    """The version is older than what the daemon keeps."""

    kind = "stale_base"


class TooLarge(CrdtdError):
    """The request passes a documented limit."""

    kind = "too_large"


class ReadOnly(CrdtdError):
    """This device's role in the space does not allow the change."""

    kind = "read_only"


class StorageError(CrdtdError):
    """The disk is full or failing, or the store is damaged."""

    kind = "storage"


class Recovering(StorageError):
    """The store is being rebuilt, so what it lacks may not be deleted. Try again later."""

    kind = "recovering"


class Timeout(CrdtdError):
    """The time allowed ran out."""

    kind = "timeout"


_ALL: list[type[CrdtdError]] = [*CrdtdError.__subclasses__(), Recovering]
ERRORS_BY_KIND = {error.kind: error for error in _ALL}
