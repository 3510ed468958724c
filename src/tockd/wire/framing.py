"""Messages between tockd's processes: one line of JSON each, over Unix sockets."""

from __future__ import annotations

import json
import os
import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_MESSAGE_BYTES = 256 * 1024 * 1024
_MAX_SOCKET_PATH = 100

# `json.dumps` builds one of these for every call, which takes longer than encoding a small value.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, json.JSONEncoder().default, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, False
)


def to_json(value: Any) -> str:
    """Compact and ASCII. NaN raises ValueError, and a value that contains itself RecursionError."""
    return "".join(_encode(value, 0))


def frame(message: Any) -> bytes:
    return (to_json(message) + "\n").encode()


class Unframer:
    """Collects bytes as they arrive and gives back each whole message."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []

    def feed(self, data: bytes) -> list[Any]:
        *lines, rest = data.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join((*self._partial, lines[0]))
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        return [json.loads(line.decode()) for line in lines]


def connect(path: str, timeout: float | None = None) -> socket.socket:
    return _open(path, socket.socket.connect, timeout)


def listen(path: str) -> socket.socket:
    listener = _open(path, socket.socket.bind, None)
    listener.listen(512)
    return listener


def _open(path: str, attach: Callable[[socket.socket, str], None], timeout: float | None) -> socket.socket:
    opened = socket.socket(socket.AF_UNIX)
    opened.settimeout(timeout)
    try:
        if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
            attach(opened, path)
        else:
            # A socket's address holds only 108 bytes, so a deep folder is named by its descriptor.
            folder = os.open(os.path.dirname(path), os.O_RDONLY)
            try:
                attach(opened, f"/proc/self/fd/{folder}/{os.path.basename(path)}")
            finally:
                os.close(folder)
    except OSError:
        opened.close()
        raise
    return opened
