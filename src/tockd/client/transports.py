"""Ways to call an operation: through the scheduler's socket, on the store directly, or over HTTP."""

from __future__ import annotations

import json
import os
import time

from tockd.wire import framing
from tockd.wire.errors import Invalid, Unreachable, error_from_json
from tockd.wire.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from typing import Any, Protocol

    from tockd.client.remote import RemoteTransport
    from tockd.ops.service import Service

    class Transport(Protocol):
        def call(self, name: str, payload: Any) -> Any: ...
        def close(self) -> None: ...


_MOST_TRIES = 5
_PATIENCE = 300.0
_PATIENCE_AFTER_WAIT = 10.0


class NoScheduler(Unreachable):
    pass


def open_transport(
    url: str | None = None, home: Home | str | os.PathLike[str] | None = None, token: str | None = None
) -> LocalTransport | RemoteTransport:
    """`url` is a server's or a PostgreSQL database's. A `url` or a `home` goes before TOCKD_SERVER."""
    if not url and home is None:
        url = os.environ.get("TOCKD_SERVER")
    elif url and not url.lower().startswith(("http://", "https://")):
        if not url.startswith(("postgresql://", "postgres://")):
            raise Invalid('wants an "https://", "http://" or "postgresql://" URL, or nothing for the local site')
        return LocalTransport(home if isinstance(home, Home) else Home(home), url)
    if not url:
        return LocalTransport(home if isinstance(home, Home) else Home(home))
    from tockd.client.remote import RemoteTransport

    return RemoteTransport(url, token or os.environ.get("TOCKD_TOKEN"))


def patience_for(payload: Any) -> float:
    """A request that says how many `seconds` it may wait is overdue soon after them."""
    seconds = payload.get("seconds") if isinstance(payload, dict) else None
    return seconds + _PATIENCE_AFTER_WAIT if isinstance(seconds, int | float) and 0 < seconds < 1e6 else _PATIENCE


def new_receipt() -> str:
    return f"{time.time_ns() // 1000:016x}{os.urandom(6).hex()}"


def encode(message: Any) -> bytes:
    try:
        data = framing.frame(message)
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"only JSON can be sent: {error}") from None
    if len(data) > framing.MAX_MESSAGE_BYTES:
        raise Invalid(f"the request is over the limit of {framing.MAX_MESSAGE_BYTES >> 20} MB; send it in parts")
    return data


class SocketTransport:
    """Safe to share between threads, and to use after a fork."""

    def __init__(self, home: Home, url: str | None) -> None:
        self._home = home
        self._url = url
        self._idle: list[socket] = []
        self._pid = os.getpid()

    def call(self, name: str, payload: Any, receipt: str | None = None) -> Any:
        """Raises `NoScheduler` if none is there. The request may have been done before it went: see `receipt`."""
        request = encode({"op": name, "payload": payload, "receipt": receipt or new_receipt(), "db": self._url})
        patience = patience_for(payload)
        for _ in range(_MOST_TRIES):
            if reply := self._exchange(request, patience):
                break
            self.close()  # the other idle lines led to the same scheduler
        else:
            raise Unreachable("the scheduler keeps closing the connection")
        if "error" in reply:
            raise error_from_json(reply["error"])
        if "ok" not in reply:
            raise NoScheduler(f"the scheduler of {self._home.path} uses another database than TOCKD_DB names")
        return reply["ok"]

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for line in idle:
            line.close()

    def _exchange(self, request: bytes, patience: float) -> dict[str, Any] | None:
        line = self._line()
        parts = [b""]
        try:
            line.settimeout(patience)
            line.sendall(request)
            while not parts[-1].endswith(b"\n"):
                parts.append(line.recv(1 << 16))
                if not parts[-1]:
                    raise ConnectionResetError
        except BaseException as error:
            line.close()
            if isinstance(error, TimeoutError):
                raise Unreachable(f"the scheduler has not answered for {patience:.0f} seconds") from None
            if isinstance(error, ConnectionError):
                return None
            raise
        self._idle.append(line)
        reply: dict[str, Any] = json.loads(b"".join(parts).decode())
        return reply

    def _line(self) -> socket:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self.close()
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            return framing.connect(self._home.socket)
        except (FileNotFoundError, NotADirectoryError, ConnectionError):
            raise NoScheduler(f"no scheduler is running for {self._home.path}") from None
        except OSError as error:
            raise Unreachable(f"cannot reach {self._home.socket}: {error.strerror}") from None


class DirectTransport:
    def __init__(self, service: Service) -> None:
        from tockd.ops.dispatch import dispatch
        from tockd.ops.service import identify

        self._dispatch = dispatch
        self._service = service
        self._identity = identify(os.geteuid())

    @classmethod
    def open(cls, home: Home, url: str | None) -> DirectTransport:
        from tockd.engine.site import Site
        from tockd.ops.service import Service

        return cls(Service(Site(home, url)))

    def call(self, name: str, payload: Any, receipt: str | None = None) -> Any:
        # Through JSON, so that a payload means the same on every transport.
        return self._dispatch(
            self._service, self._identity, name, json.loads(encode(payload)), receipt or new_receipt()
        )

    def close(self) -> None:
        self._service.site.database.close()


class LocalTransport:
    """The socket while a scheduler is up, and the store itself while none is."""

    def __init__(self, home: Home | None = None, url: str | None = None) -> None:
        self.home = home or Home()
        self.url = url or os.environ.get("TOCKD_DB") or None
        self.scheduler = SocketTransport(self.home, self.url)
        # By process: a forked child must neither use nor close its parent's connections.
        self._direct: dict[int, DirectTransport] = {}

    def call(self, name: str, payload: Any) -> Any:
        receipt = new_receipt()
        began = time.monotonic()
        while True:
            try:
                return self.scheduler.call(name, payload, receipt)
            except NoScheduler:
                # A job is not given the database's password, so it waits for its scheduler to come back.
                if self.url or "TOCKD_WORKER" not in os.environ or not os.path.exists(self.home.postgres_mark):
                    break
            if name == "run.wait" and time.monotonic() - began > payload["seconds"]:
                return {"done": False, "open": payload["ids"], "unsuccessful": []}
            time.sleep(0.1)
        if os.getpid() not in self._direct:
            self._direct[os.getpid()] = DirectTransport.open(self.home, self.url)
        return self._direct[os.getpid()].call(name, payload, receipt)

    def scheduler_is_up(self) -> bool:
        try:
            self.scheduler.call("site.status", {})
        except NoScheduler:
            return False
        return True

    def close(self) -> None:
        self.scheduler.close()
        if direct := self._direct.pop(os.getpid(), None):
            direct.close()
