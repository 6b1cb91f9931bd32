"""Runs a huge job in a process of its own, which reads and stores pages through this one.

In a thread it would stall every client, since decoding or sorting a million values holds the GIL,
and the daemon would keep the memory afterwards.
"""

import copyreg
import gc
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import IO, Any, TypeVar

from crdtd.errors import CrdtdError, TooLarge
from crdtd.store.pages import Pages

T = TypeVar("T")

_DONE, _FAILED = "done", "failed"
_START = f"from {__name__} import serve; serve()"


def _send(pipe: IO[bytes], message: object) -> None:
    pickler = pickle.Pickler(pipe, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {Pages: lambda _: (_BorrowedPages, ())}
    pickler.dump(message)
    pipe.flush()


def run(pages: Pages, job: Callable[[], T]) -> T:
    """Block until a job is done. It must be picklable, and its trees must be in `pages`."""
    command, pipe = [sys.executable, "-P", "-c", _START], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as worker:
        assert worker.stdin and worker.stdout
        try:
            _send(worker.stdin, job)
            while True:
                subject, value = pickle.load(worker.stdout)
                if subject == _DONE:
                    return value  # type: ignore[no-any-return]
                if subject == _FAILED:
                    raise value
                _send(worker.stdin, getattr(pages, subject)(value))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
            raise TooLarge(
                "The process that handled this request ended early, probably for lack of memory. "
                "Nothing was changed. Split the request, or free some memory."
            ) from error
        finally:
            worker.kill()


def _ask(subject: str, value: object) -> Any:
    _send(sys.stdout.buffer, (subject, value))
    return pickle.load(sys.stdin.buffer)


class _BorrowedPages(Pages):
    def __init__(self) -> None:
        super().__init__(None)  # type: ignore[arg-type]

    def _compressed(self, digest: bytes) -> bytes:
        return self._unsaved.get(digest) or _ask("checked", digest)

    def store(self, pages: list[tuple[bytes, bytes]]) -> None:
        _ask("store", pages)


def serve() -> None:
    gc.disable()
    sys.setrecursionlimit(10_000)
    try:
        outcome = _DONE, pickle.load(sys.stdin.buffer)()
    except CrdtdError as error:
        outcome = _FAILED, error
    except (EOFError, BrokenPipeError):
        return  # the daemon has gone
    except Exception as error:
        outcome = _FAILED, RuntimeError(type(error).__name__)
    _send(sys.stdout.buffer, outcome)
