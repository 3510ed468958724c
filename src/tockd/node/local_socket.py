"""Serves the operations on the home's Unix socket. A thread for each caller, so none can stall the engine."""

import contextlib
import json
import logging
import os
import socket
import stat
import struct
import sys
import threading
import time
from typing import Any

from tockd.engine.mailbox import Stopping
from tockd.ops.dispatch import dispatch
from tockd.ops.identities import on_socket
from tockd.ops.service import Service
from tockd.wire.errors import Conflict, Error, Invalid, Unreachable
from tockd.wire.framing import MAX_MESSAGE_BYTES, connect, frame, listen
from tockd.wire.home import Home

log = logging.getLogger("tockd")

# An unknown account is heard out only so that it can be told why it is refused.
_STRANGERS_PATIENCE = 2.0
_MOST_FROM_STRANGER = 1 << 20


class LocalSocket:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._path = service.site.home.socket
        self._lines: set[socket.socket] = set()
        self._closed = False
        self._listener = _open(service.site.home)
        threading.Thread(target=self._accept, name="tockd-socket", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)
        for line in (self._listener, *self._lines.copy()):
            with contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        while not self._closed:
            try:
                line = self._listener.accept()[0]
                threading.Thread(target=self._converse, args=(line,), daemon=True).start()
            except (OSError, RuntimeError) as error:
                if not self._closed:
                    log.error("cannot take a caller: %s", error)
                    time.sleep(0.5)

    def _converse(self, line: socket.socket) -> None:
        self._lines.add(line)
        # On a stop the line just closes, and the caller sends its request again, to the store itself.
        with line, line.makefile("rb") as requests, contextlib.suppress(OSError, Stopping):
            pid, user_id = _peer(line)
            via = f"socket uid={user_id} pid={pid}"
            is_known = self._knows(user_id, via)
            line.settimeout(None if is_known else _STRANGERS_PATIENCE)
            most = MAX_MESSAGE_BYTES if is_known else _MOST_FROM_STRANGER
            receipts: list[str] = []
            while not self._closed and (request := requests.readline(most)).endswith(b"\n"):
                line.sendall(self._reply_to(request, user_id, via, receipts))
                if not is_known:
                    break
        self._lines.discard(line)

    def _knows(self, user_id: int, via: str) -> bool:
        try:
            on_socket(self._service, user_id, via)
        except Error:
            return False
        return True

    def _reply_to(self, request: bytes, user_id: int, via: str, receipts: list[str]) -> bytes:
        try:
            identity = on_socket(self._service, user_id, via)
            message = _parse(request)
            if message.get("db") not in (None, self._service.site.database.url):
                return frame({"elsewhere": True})
            asked = message["op"], message.get("payload"), message.get("receipt")
            result = dispatch(self._service, identity, *asked, earlier_on_line=receipts)
            return frame({"ok": result})
        except Stopping:
            raise
        except Error as error:
            return frame({"error": error.to_json()})
        except Exception as error:
            log.exception("a request failed")
            return frame({"error": Error(f"the scheduler hit a bug: {error!r}").to_json()})


def _open(home: Home) -> socket.socket:
    """The caller holds the home's lock, so a socket in the home is a dead scheduler's."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(home.own_socket)
    if home.socket == home.own_socket:
        return listen(home.socket)
    if sys.platform != "linux":
        raise Invalid("TOCKD_SOCKET needs Linux, where a socket tells who is calling")
    try:
        _clear_away(home.socket)
        listener = listen(home.socket)
        os.chmod(home.socket, 0o666)
        os.symlink(home.socket, home.own_socket)
    except OSError as error:
        raise Unreachable(f"cannot listen at {home.socket} (TOCKD_SOCKET): {error.strerror or error}") from None
    return listener


def _clear_away(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise Conflict(f"{path} (TOCKD_SOCKET) is there already, and is no socket")
    try:
        connect(path, 1.0).close()
    except ConnectionRefusedError:
        os.unlink(path)
    else:
        raise Conflict(f"something else is listening at {path} (TOCKD_SOCKET)")


def _parse(request: bytes) -> dict[str, Any]:
    try:
        message = json.loads(request.decode())
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the request is not JSON that can be read: {error}") from None
    if not isinstance(message, dict) or not isinstance(message.get("op"), str):
        raise Invalid('a request is an object with "op" and "payload"')
    receipt = message.get("receipt")
    if receipt is not None and not (isinstance(receipt, str) and receipt.isprintable() and len(receipt) <= 200):
        raise Invalid("a receipt is one short line of text")
    return message


def _peer(line: socket.socket) -> tuple[int, int]:
    """The caller's process id and user id."""
    if sys.platform != "linux":
        return 0, os.geteuid()  # only this account can enter the home
    pid, user_id, _ = struct.unpack("iII", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, user_id
