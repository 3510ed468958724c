"""The exit statuses, and which of them each of tockd's errors gets."""

from __future__ import annotations

import errno
import sys

from tockd.wire.errors import Conflict, Error, Forbidden, Invalid, NotFound, Unauthenticated, Unreachable

TRUE = 0
FALSE = 1
BAD_ARGUMENTS = 2
NOT_PERMITTED = 3
LOST_RACE = 4
BAD_DIRECTORY = 5
NOT_RUNNING = 6
UNKNOWN_HOST = 7
NETWORK_ERROR = 8
NO_JOB = 13
NAME_CLASH = 14
NO_PRIVILEGE = 16
NO_FILE = 19
NO_VARIABLE = 20
USER_NOT_SET_UP = 30
UNKNOWN_USER = 31
RUNNING = 32
DISK_FULL = 50
SET_UP_FAULT = 250

command = "tockd"  # the name that messages begin with

_BY_KIND = (
    (Invalid, BAD_ARGUMENTS),
    (Conflict, BAD_ARGUMENTS),
    (Unauthenticated, USER_NOT_SET_UP),
    (Forbidden, NOT_PERMITTED),
    (Unreachable, NOT_RUNNING),
)


class Refusal(Error):
    """An error that knows its own exit status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.exit_status = status


def status_of(error: Error | OSError, if_missing: int = NO_JOB) -> int:
    """Never 1, which a script would take for the answer "no"."""
    if isinstance(error, Refusal):
        return error.exit_status
    if isinstance(error, NotFound):
        return if_missing
    if isinstance(error, OSError):
        by_number = {errno.ENOSPC: DISK_FULL, errno.ENOENT: NO_FILE, errno.EACCES: NOT_PERMITTED}
        return by_number.get(error.errno or 0, SET_UP_FAULT)
    return next((status for kind, status in _BY_KIND if isinstance(error, kind)), SET_UP_FAULT)


def say(message: object) -> None:
    print(f"{command}: {message}", file=sys.stderr)


def report(error: Error | OSError, if_missing: int = NO_JOB) -> int:
    say(error)
    return status_of(error, if_missing)
