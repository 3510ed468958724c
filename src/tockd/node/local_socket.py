"""Serves the operations on the home's Unix socket. A thread for each caller, so none can stall the engine."""

import contextlib
import json
import logging
import os
import socket
import struct
import sys
import threading
import time
from typing import Any

from tockd.engine.mailbox import Stopping
from tockd.ops.dispatch import dispatch
from tockd.ops.service import Service, identify
from tockd.wire.errors import Error, Invalid
from tockd.wire.framing import MAX_MESSAGE_BYTES, frame, listen

log = logging.getLogger("tockd")


class LocalSocket:
    def __init__(self, service: Service) -> None:
        """The caller holds the home's lock, so a socket that is there already is a dead scheduler's."""
        self._service = service
        self._path = service.site.home.socket
        self._lines: set[socket.socket] = set()
        self._closed = False
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)
        self._listener = listen(self._path)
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
            user_id = _peer_user_id(line)
            while not self._closed and (request := requests.readline(MAX_MESSAGE_BYTES)).endswith(b"\n"):
                line.sendall(self._reply_to(request, user_id))
        self._lines.discard(line)

    def _reply_to(self, request: bytes, user_id: int) -> bytes:
        try:
            identity = identify(user_id)
            message = _parse(request)
            if message.get("db") not in (None, self._service.site.database.url):
                return frame({"elsewhere": True})
            result = dispatch(self._service, identity, message["op"], message.get("payload"), message.get("receipt"))
            return frame({"ok": result})
        except Stopping:
            raise
        except Error as error:
            return frame({"error": error.to_json()})
        except Exception as error:
            log.exception("a request failed")
            return frame({"error": Error(f"the scheduler hit a bug: {error!r}").to_json()})


def _parse(request: bytes) -> dict[str, Any]:
    try:
        message = json.loads(request.decode())
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the request is not JSON that can be read: {error}") from None
    if not isinstance(message, dict) or not isinstance(message.get("op"), str):
        raise Invalid('a request is an object with "op" and "payload"')
    return message


def _peer_user_id(line: socket.socket) -> int:
    if sys.platform != "linux":
        return os.geteuid()  # only this account can enter the home
    user_id: int = struct.unpack("iII", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1]
    return user_id
