"""A loopback relay between one node and the trial's own database, which can be cut."""

import contextlib
import socket
import threading

_COMMITTED = b"C\0\0\0\x0bCOMMIT\0"  # the server's word that a commit is done


class Proxy:
    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._lines: set[socket.socket] = set()
        self._passing = threading.Event()
        self._passing.set()
        self._commit_is_dropped: threading.Event | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> bool:
        lines = list(self._lines)
        _shut(*lines)
        return bool(lines)

    def cut_at_commit(self, patience: float) -> bool:
        """The next commit is made, and whoever asked for it never learns so."""
        self._commit_is_dropped = dropped = threading.Event()
        dropped.wait(patience)
        self._commit_is_dropped = None
        return dropped.is_set()

    def stall(self) -> None:
        """Nothing passes, and neither end is told."""
        self._passing.clear()

    def resume(self) -> None:
        self._passing.set()

    def close(self) -> None:
        _shut(self._listener)
        self._listener.close()
        self.cut()
        self.resume()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._server_port)) as far:
            for line in (near, far):
                line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._lines.add(near)
            answers = threading.Thread(target=self._relay, args=(far, near), daemon=True)
            answers.start()
            self._relay(near, far)
            answers.join()
            self._lines.discard(near)

    def _relay(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._passing.wait()
                if (dropped := self._commit_is_dropped) and _COMMITTED in data:
                    dropped.set()
                    break
                target.sendall(data)
        self._passing.wait()
        _shut(source, target)


def _shut(*lines: socket.socket) -> None:
    for line in lines:
        with contextlib.suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)
