"""Logging to standard error, in the journal's form when that is where it goes."""

import logging
import os
import time

_QUIET_SECONDS = 60.0
_REMEMBERED_LINES = 1024
_SYSLOG_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class _Formatter(logging.Formatter):
    def __init__(self, journal: bool) -> None:
        layout = "%(message)s" if journal else "%(asctime)s %(levelname)s %(message)s"
        super().__init__(layout, "%Y-%m-%d %H:%M:%S")
        self._journal = journal

    def formatMessage(self, record: logging.LogRecord) -> str:
        # Names come from other devices: they must not forge a line or command a terminal.
        line = super().formatMessage(record)
        line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
        return f"<{_SYSLOG_PRIORITIES.get(record.levelno, 3)}>{line}" if self._journal else line


class _NoRepeats(logging.Filter):
    """A flapping connection says the same thing once a minute at most."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        message, now = record.getMessage(), time.monotonic()
        if now < self._quiet_until.get(message, 0):
            return False
        if len(self._quiet_until) >= _REMEMBERED_LINES:
            self._quiet_until.clear()
        self._quiet_until[message] = now + _QUIET_SECONDS
        return True


def configure() -> None:
    stream = os.fstat(2)
    journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(journal))
    handler.addFilter(_NoRepeats())
    logging.basicConfig(handlers=[handler], level=logging.INFO)
    logging.raiseExceptions = False  # the log may be on a full disk
    # zeroconf logs a traceback whenever an interface goes away under it.
    logging.getLogger("zeroconf").setLevel(logging.CRITICAL)
