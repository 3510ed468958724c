"""A loopback relay between one node and the trial's own database, which can be cut or stalled.

Relaying is slow, so it listens only while a fault needs it. A node's URL names it first and the server second.
"""

import contextlib
import socket
import threading
import time

_COMMITTED = b"C\0\0\0\x0bCOMMIT\0"  # the server's word that a commit is done


class Proxy:
    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._placeholder = socket.socket()  # keeps the port from other programs
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._placeholder.bind(("127.0.0.1", 0))
        self.port: int = self._placeholder.getsockname()[1]
        self.has_struck = threading.Event()
        self._listener: socket.socket | None = None
        self._lines: set[socket.socket] = set()
        self._commits_to_pass = 0
        self._stall = 0.0

    def lie_in_wait(self, commits_to_pass: int, stall: float) -> None:
        """The commit after those is made, and its answer is held for `stall` seconds or, with none, never comes."""
        self._commits_to_pass, self._stall = commits_to_pass, stall
        self.has_struck.clear()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def withdraw(self) -> None:
        if listener := self._listener:
            self._listener = None
            _shut(listener, *self._lines.copy())
            listener.close()

    def close(self) -> None:
        self.withdraw()
        self._placeholder.close()

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while near := listener.accept()[0]:
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near: socket.socket) -> None:
        self._lines.add(near)
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._server_port)) as far:
            for line in (near, far):
                line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._relay, args=(far, near), daemon=True)
            answers.start()
            self._relay(near, far)
            answers.join()
        self._lines.discard(near)

    def _relay(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and self._listener:
                if _COMMITTED in data:
                    self._commits_to_pass -= 1
                    if self._commits_to_pass == -1:
                        time.sleep(self._stall)
                        self.has_struck.set()
                        if not self._stall:
                            break
                target.sendall(data)
        _shut(source, target)


def _shut(*lines: socket.socket) -> None:
    for line in lines:
        with contextlib.suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)
