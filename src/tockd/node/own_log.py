"""The scheduler's own log, as text or JSON.

It always goes to standard error. A log file takes the place of that descriptor, so it also gets what libraries and the
interpreter write there, and reopening it needs no lock, which makes that safe in a signal handler.
"""

import contextlib
import json
import logging
import os
from datetime import UTC, datetime

from tockd.wire.errors import Invalid
from tockd.wire.home import Home

_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class OwnLog:
    def __init__(self, home: Home, style: str | None = None, path: str | None = None) -> None:
        """`style` is "text" or "json". Without `path`, only the home's own log is known by name, and so reopened."""
        self._path = os.path.abspath(path) if path else None
        if self._path:
            home.create()  # the file may be in it
            try:
                _point_at(self._path)
            except OSError as error:
                raise Invalid(f"cannot write the log {self._path}: {error.strerror}") from None
        elif _is_open_on(_STANDARD_ERROR, home.scheduler_log):
            self._path = home.scheduler_log
        handler = logging.StreamHandler()
        handler.setFormatter(
            JsonLines() if style == "json" else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
        )
        logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
        logging.captureWarnings(capture=True)
        logging.raiseExceptions = False  # a full disk must not add noise of its own

    def reopen(self) -> None:
        """After a rotation. If the new file cannot be made, the log goes on in the old one."""
        if self._path:
            with contextlib.suppress(OSError):
                _point_at(self._path)


def _point_at(path: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        if os.path.isfile(_STANDARD_OUTPUT) and os.path.sameopenfile(_STANDARD_OUTPUT, _STANDARD_ERROR):
            os.dup2(descriptor, _STANDARD_OUTPUT)  # or it would keep a rotated file's space in use
        os.dup2(descriptor, _STANDARD_ERROR)
    finally:
        os.close(descriptor)


def _is_open_on(descriptor: int, path: str) -> bool:
    return os.path.exists(path) and os.path.samestat(os.fstat(descriptor), os.stat(path))
