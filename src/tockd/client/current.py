"""`tockd.current()`: the run that this code is in, and what it can put on record.

A note is one line appended to the worker's notebook (`worker/notebook.py`), so it needs no scheduler, and is safe
from a crash as soon as the call returns.
"""

from __future__ import annotations

import json
import os
import time

from tockd.wire.errors import Invalid
from tockd.wire.framing import to_json
from tockd.worker.limits import (
    MAX_DATA_BYTES,
    MAX_DEPTH,
    MAX_MESSAGES,
    MAX_NAME_LENGTH,
    MAX_NOTEBOOK_BYTES,
    MAX_TEXT_LENGTH,
    is_too_deep,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PROGRESS_LINE_BYTES = 1024
# The worker makes the real cut after masking, so that no half of a secret is left at the end.
_LONGEST_TEXT_SENT = 4 * MAX_TEXT_LENGTH

_descriptors: dict[tuple[str, int], int] = {}


class Notes:
    """Notes on one thing: a run, its batch, or a member of that batch."""

    def __init__(self, run: Current, subject: int | str | None) -> None:
        self._run = run
        self._subject = subject
        self._messages = 0

    def info(self, text: object) -> None:
        self._say("info", text)

    def warn(self, text: object) -> None:
        self._say("warn", text)

    def error(self, code: str | int | None, text: object, trace: str | None = None) -> None:
        """It fails a member that a flush notes it on. A run fails only by raising, or by its exit code."""
        self._say("error", text, None if code is None else str(code), trace and str(trace)[-_LONGEST_TEXT_SENT:])

    def data(self, name: str, value: Any) -> None:
        """A later value takes the place of an earlier one."""
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
            raise Invalid(f"data wants a name of 1 to {MAX_NAME_LENGTH} characters; got {name!r:.60}")
        try:
            text = to_json(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise Invalid(f'data "{name}" is not JSON: {error}') from None
        if len(text) > MAX_DATA_BYTES:
            raise Invalid(f'data "{name}" is {len(text):,} bytes of JSON; the limit is {MAX_DATA_BYTES:,}')
        if is_too_deep(value, text):
            raise Invalid(f'data "{name}" is nested more than {MAX_DEPTH} deep')
        self._run._append(f"{to_json([self._run.id, self._subject, 'data', name])[:-1]},{text}]\n".encode())

    def _say(self, level: str, text: object, code: str | None = None, trace: str | None = None) -> None:
        self._messages += 1
        if self._messages <= MAX_MESSAGES + 1 or level == "error":  # one more, so that the cut is seen
            line = [self._run.id, self._subject, level, str(text)[:_LONGEST_TEXT_SENT], code, trace]
            self._run._append(f"{to_json(line)}\n".encode())


class Current(Notes):
    """Outside a run `id` is None, and notes are checked and then dropped."""

    def __init__(self, run_id: int | None, attempt: int, notebook: str | None) -> None:
        super().__init__(self, None)
        self.id = run_id
        self.attempt = attempt
        self._notebook = notebook
        self._progress_at: int | None = None
        self._parsed: dict[str, Any] = {}

    @property
    def params(self) -> dict[str, Any]:
        params: dict[str, Any] = self._given("TOCKD_PARAMS") or {}
        return params

    @property
    def input(self) -> Any:
        """The trigger's data, the chunk of rows, the message or the batch's report. None if it has none."""
        return self._given("TOCKD_INPUT")

    @property
    def batch(self) -> Notes:
        return Notes(self, "batch")

    def member(self, run_id: int) -> Notes:
        """For a batch's flush."""
        if not (str(run_id).isascii() and str(run_id).isdigit() and len(str(run_id)) < 19):
            raise Invalid(f"a member is named by its run's id; got {run_id!r:.60}")
        return Notes(self, int(run_id))

    def progress(self, done: float, total: float | None = None, text: str | None = None) -> None:
        """Cheap enough for an inner loop: each call writes over the last one's line."""
        for number in (done, 0 if total is None else total):
            if not isinstance(number, (int, float)) or not 0 <= number < 1e18:
                raise Invalid(f"progress wants numbers from 0 up; got {number!r:.60}")
        head = b'[%d,null,"progress",' % (self.id or 0)
        rest = to_json([time.time_ns(), done, total, None if text is None else str(text)[:_LONGEST_TEXT_SENT]])
        line = (head + rest[1:].encode()).ljust(_PROGRESS_LINE_BYTES - 1) + b"\n"
        if len(line) > _PROGRESS_LINE_BYTES:
            self._append(line)
        elif self._progress_at is not None and os.pread(self._open(0), len(head), self._progress_at) == head:
            os.pwrite(self._open(0), line, self._progress_at)
        elif self._notebook:
            # Its own descriptor, whose position no other thread or forked child can move.
            with open(self._notebook, "ab", buffering=0) as file:
                file.write(line)
                self._progress_at = file.tell() - len(line)

    def _given(self, variable: str) -> Any:
        if variable not in self._parsed:
            text = os.environ.get(variable, "null")
            if text.startswith("{") or text == "null":  # else it names a file
                self._parsed[variable] = json.loads(text)
            else:
                with open(text, "rb") as file:
                    self._parsed[variable] = json.load(file)
        return self._parsed[variable]

    def _append(self, line: bytes) -> None:
        if self._notebook:
            descriptor = self._open(os.O_APPEND)
            if os.lseek(descriptor, 0, os.SEEK_END) + len(line) > MAX_NOTEBOOK_BYTES:
                raise Invalid(f"this run has noted more than the limit of {MAX_NOTEBOOK_BYTES >> 20} MB")
            if os.write(descriptor, line) < len(line):
                raise OSError("the disk is too full to take a note")

    def _open(self, flags: int) -> int:
        key = (self._notebook or "", flags)
        if key not in _descriptors:
            _descriptors[key] = os.open(key[0], os.O_RDWR | flags)
        return _descriptors[key]


_latest = Current(None, 1, None)


def current() -> Current:
    global _latest
    get = os.environ.get
    if not ((run_id := get("TOCKD_RUN_ID")) and (notebook := get("TOCKD_NOTES"))):
        return Current(None, 1, None)
    attempt = int(get("TOCKD_ATTEMPT", "1"))
    if (_latest.id, _latest.attempt, _latest._notebook) != (int(run_id), attempt, notebook):
        _latest = Current(int(run_id), attempt, notebook)
    return _latest
