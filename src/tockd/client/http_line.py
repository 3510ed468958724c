"""One kept HTTP/1.1 connection. Importing `http.client` would take longer than all the rest of a command."""

from __future__ import annotations

import _socket
import io

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext
    from typing import Any

_CONNECT_SECONDS = 10.0
_LONGEST_LINE = 65_536


class _Incoming(io.RawIOBase):
    def __init__(self, line: Any) -> None:
        self._line = line

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._line.recv_into(buffer)
        return count


class HttpLine:
    def __init__(self, host: str, port: int, tls: SSLContext | None) -> None:
        self._socket = _connect(host, port, tls)
        self._incoming = io.BufferedReader(_Incoming(self._socket))
        self.reusable = True

    def exchange(self, request: bytes, patience: float) -> tuple[int, dict[bytes, bytes], bytes]:
        """The status, headers and body. Raises `OSError`, or `ValueError` if what answers does not speak HTTP."""
        self._socket.settimeout(patience)
        try:
            self._socket.sendall(request)
        except ConnectionError:  # a refusal may have come before the request's end
            self.reusable = False
        status = int(self._next_line()[9:12])
        headers = {}
        while line := self._next_line():
            name, _, value = line.partition(b":")
            headers[name.lower()] = value.strip()
        if headers.get(b"connection", b"").lower() == b"close":
            self.reusable = False
        return status, headers, self._body(headers)

    def close(self) -> None:
        self._socket.close()

    def _body(self, headers: dict[bytes, bytes]) -> bytes:
        if headers.get(b"transfer-encoding", b"").lower() == b"chunked":
            chunks = []
            while size := int(self._next_line().partition(b";")[0], 16):
                chunks.append(self._exactly(size))
                self._next_line()
            while self._next_line():
                pass
            return b"".join(chunks)
        if b"content-length" in headers:
            return self._exactly(int(headers[b"content-length"]))
        self.reusable = False
        return self._incoming.read()

    def _next_line(self) -> bytes:
        if not (line := self._incoming.readline(_LONGEST_LINE)).endswith(b"\n"):
            raise ConnectionResetError(0, "the connection was closed")
        return line.rstrip()

    def _exactly(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise ConnectionResetError(0, "the connection was closed")
        return data


def _connect(host: str, port: int, tls: SSLContext | None) -> Any:
    if tls:
        import socket

        plain = socket.create_connection((host, port), _CONNECT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return tls.wrap_socket(plain, server_hostname=host)
    failure = OSError()
    # As bytes, an ASCII name needs no codec imported.
    for family, kind, _, _, address in _socket.getaddrinfo(
        host.encode() if host.isascii() else host, port, 0, _socket.SOCK_STREAM
    ):
        line = _socket.socket(family, kind)
        line.settimeout(_CONNECT_SECONDS)
        try:
            line.connect(address)
        except OSError as error:
            line.close()
            failure = error
        else:
            line.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            return line
    raise failure
