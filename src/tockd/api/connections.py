"""Limits on connections, so that idle or endless ones use up neither the engine's descriptors nor its memory."""

import asyncio
import resource

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from tockd.api.problems import Refused, problem_reply
from tockd.wire.errors import Error, Unreachable

MAX_HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 20.0
_MOST_CONNECTIONS = 4096


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes: int | None = 0  # None while a body is coming
        self._timer: asyncio.TimerHandle | None = None
        self._expect_head()
        if len(self.connections) > min(_MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2):
            self._refuse(Unreachable("the scheduler has too many connections"))

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if self.transport.is_closing():
            return
        if self._head_bytes and self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(Refused(431, f"the path and headers are over the limit of {MAX_HEAD_BYTES >> 10} KB"))
        elif self.cycle is None or self.cycle.response_complete:
            self._expect_head()  # or the rest of a body that has been refused

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(Refused(400, "the request is not well-formed HTTP"))

    def _expect_head(self) -> None:
        self._timer = self._timer or self.loop.call_later(HEAD_SECONDS, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _refuse(self, error: Error) -> None:
        reply = problem_reply(error)
        head = b"".join(b"%b: %b\r\n" % header for header in (*reply.raw_headers, (b"connection", b"close")))
        self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[reply.status_code], head, bytes(reply.body)))
        self.transport.close()
