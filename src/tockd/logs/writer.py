"""Writes one attempt's output, byte for byte. Writing never fails and never holds a job up."""

import os

TAIL_BYTES = 64 * 1024


class LogWriter:
    """Past `limit`, or on a full disk, output is dropped but for its end, where the error usually is."""

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._room = limit
        self._descriptor: int | None = None
        self._cut_because: str | None = None
        self._dropped = 0
        self._tail = b""

    def write(self, data: bytes) -> None:
        if not self._cut_because:
            written = self._append(data[: self._room])
            self._room -= written
            if written == len(data):
                return
            self._cut_because = self._cut_because or "it reached the size limit"
            data = data[written:]
        self._dropped += len(data)
        self._tail = (self._tail + data)[-TAIL_BYTES:]

    def close(self) -> str | None:
        """Returns a warning if anything is missing from the log."""
        warning = None
        if because := self._cut_because:
            missing = self._dropped - len(self._tail)
            ending = (
                f"\n[tockd: log cut, {missing} bytes left out: {because}]\n".encode() * bool(missing)
            ) + self._tail
            if self._append(ending) < len(ending) or missing:
                warning = f"the log is cut: {because}"
        if self._descriptor is not None:
            os.close(self._descriptor)
        return warning

    def _append(self, data: bytes) -> int:
        written = 0
        try:
            if self._descriptor is None:
                self._descriptor = self._open()
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError as error:
            self._cut_because = error.strerror
        return written

    def _open(self) -> int:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        try:
            return os.open(self._path, flags, 0o600)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            return os.open(self._path, flags, 0o600)
