"""The file to which a job appends its notes, and how they become one masked, bounded JSON text for each run.

A line is one of these, where SUBJECT is null for the run itself, "batch", or a member's id:

    [RUN, SUBJECT, "data", NAME, VALUE]
    [RUN, SUBJECT, LEVEL, TEXT, CODE, TRACE]
    [RUN, null, "progress", TIME, DONE, TOTAL, TEXT]

The job writes it, so nothing in it is trusted. The worker moves it to the journal before it reports any outcome, and
the engine reads it only for progress, or when the worker has died.
"""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterable
from typing import Any

from tockd.logs.masking import Masker
from tockd.wire.framing import to_json
from tockd.worker import limits

NOTES_VARIABLE = "TOCKD_NOTES"
_CUT = {"level": "warn", "text": "more was noted than the limit, and the rest is left out", "code": None, "trace": None}
_decode = json.JSONDecoder().raw_decode


class Notebook:
    """The worker's end."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def said(self, ids: Collection[int], masker: Masker | None) -> dict[int, str] | None:
        """None if it is empty, which costs one system call to learn."""
        return read_notes(self.path, ids, masker) if os.lseek(self._descriptor, 0, os.SEEK_END) else None

    def empty(self) -> None:
        os.ftruncate(self._descriptor, 0)


def read_notes(path: str, ids: Collection[int], masker: Masker | None) -> dict[int, str]:
    return {run_id: run.as_json() for run_id, run in _gather(_read(path).split("\n"), set(ids), masker).items()}


def read_progress(path: str, run_id: int, masker: Masker | None) -> dict[str, Any] | None:
    run = _gather(re.findall(rf'\[{run_id},null,"progress",.*', _read(path)), {run_id}, masker).get(run_id)
    return run.progress if run else None


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, limits.MAX_NOTEBOOK_BYTES)).decode(errors="replace")
    except OSError:
        return ""


def _gather(lines: Iterable[str], ids: set[int], masker: Masker | None) -> dict[int, "_RunNotes"]:
    runs: dict[int, _RunNotes] = {}
    for line in filter(None, lines):
        with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):  # torn, or not written by tockd
            run_id, subject, kind, *fields = _decode(line)[0]
            if type(run_id) is int and run_id in ids:
                if run_id not in runs:
                    runs[run_id] = _RunNotes(masker)
                runs[run_id].add(subject, kind, fields)
    return runs


class _Subject:
    __slots__ = ("cut", "data", "has_error", "messages", "size", "sizes")

    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self.sizes: dict[str, int] = {}
        self.messages: list[dict[str, Any]] = []
        self.size = 0
        self.cut = self.has_error = False

    def set(self, name: str, value: Any) -> None:
        text = to_json(value)
        size = self.size + len(text) - self.sizes.get(name, 0)
        is_one_too_many = name not in self.data and len(self.data) >= limits.MAX_DATA_NAMES
        if is_one_too_many or size > limits.MAX_SUBJECT_BYTES or limits.is_too_deep(value, text):
            self.cut = True
        else:
            self.data[name], self.sizes[name], self.size = value, len(text), size

    def say(self, level: str, text: str, code: str | None, trace: str | None) -> None:
        size = self.size + len(text) + len(trace or "")
        is_first_error = level == "error" and not self.has_error  # never dropped: it may fail a member
        if len(self.messages) >= limits.MAX_MESSAGES or size > limits.MAX_SUBJECT_BYTES:
            self.cut = True
            if not is_first_error:
                return
            del self.messages[limits.MAX_MESSAGES - 1 :]
        self.messages.append({"level": level, "text": text, "code": code, "trace": trace})
        self.size, self.has_error = size, self.has_error or is_first_error

    def view(self) -> dict[str, Any]:
        return {"data": self.data, "messages": [*self.messages, _CUT] if self.cut else self.messages}


class _RunNotes:
    def __init__(self, masker: Masker | None) -> None:
        self.progress: dict[str, Any] | None = None
        self._progress_time = 0
        self._masker = masker
        self._subjects: dict[int | str | None, _Subject] = {None: _Subject()}

    def add(self, subject: Any, kind: str, fields: list[Any]) -> None:
        if kind == "progress":
            time, done, total, text = fields
            if time >= self._progress_time and 0 <= done < 1e18 and (total is None or 0 <= total < 1e18):
                self.progress = {"done": done, "total": total, "text": self._text(text, limits.MAX_NAME_LENGTH)}
                self._progress_time = time
            return
        if subject not in self._subjects and (subject == "batch" or (type(subject) is int and 0 <= subject < 2**63)):
            self._subjects[subject] = _Subject()
        if kind == "data":
            name, value = fields
            name = self._text(name, limits.MAX_NAME_LENGTH) or ""
            self._subjects[subject].set(name, self._masker.value(value) if self._masker else value)
        elif kind in ("info", "warn", "error"):
            text, code, trace = fields
            code, trace = self._text(code, limits.MAX_NAME_LENGTH), self._text(trace, -limits.MAX_TEXT_LENGTH)
            self._subjects[subject].say(kind, self._text(text, limits.MAX_TEXT_LENGTH) or "", code, trace)

    def as_json(self) -> str:
        notes = self._subjects.pop(None).view()
        if self.progress:
            notes["progress"] = self.progress
        if batch := self._subjects.pop("batch", None):
            notes["batch"] = batch.view()
        if self._subjects:
            notes["members"] = {member: said.view() for member, said in self._subjects.items()}
        return to_json(notes)

    def _text(self, given: Any, length: int) -> str | None:
        """A negative length keeps the end."""
        if given is None:
            return None
        text = self._masker.text(str(given)) if self._masker else str(given)
        if not text.isascii():  # half a surrogate pair cannot be sent as UTF-8
            text = text.encode(errors="backslashreplace").decode()
        return text[:length] if length > 0 else text[length:]
