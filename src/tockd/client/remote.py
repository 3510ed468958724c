"""Calls operations on a scheduler over HTTP."""

from __future__ import annotations

import json
import os
import time

from tockd.client.abroad import CARRY_JOBS, Luggage
from tockd.client.http_line import HttpLine
from tockd.client.transports import encode, new_receipt, patience_for
from tockd.wire.errors import Error, Invalid, Unauthenticated, Unreachable, error_from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext
    from typing import Any

MAX_PAGE = 10_000

# The pauses between tries. A server that has answered before may be restarting, and gets longer.
_PAUSES = (0.0, 0.1, 0.3, 0.6)
_PAUSES_IN_A_RESTART = (0.0, 0.1, 0.2, 0.4, *[1.0] * 30)
_TRY_AGAIN = (502, 503, 504)


class RemoteTransport:
    """Safe to share between threads, and to use after a fork."""

    def __init__(self, url: str, token: str | None) -> None:
        scheme, _, rest = url.strip().partition("://")
        authority, _, prefix = rest.partition("/")
        host, colon, port = authority.rpartition(":")
        if not colon or authority.endswith("]"):
            host, port = authority, "443" if scheme.lower() == "https" else "80"
        if "@" in authority:
            raise Invalid("a server's URL takes no user or password; give a token in TOCKD_TOKEN")
        plain = rest.isprintable() and not {" ", "?", "#"}.intersection(rest)
        if scheme.lower() not in ("http", "https") or not (host and plain and port.isdecimal() and int(port) < 65536):
            raise Invalid(f'a server is named by a URL such as "https://tockd.example.org:8625"; got "{url}"')
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Invalid("the token holds a character that no token has")
        prefix = f"/{prefix}".rstrip("/").removesuffix("/api/v1")
        self.url = f"{scheme.lower()}://{authority}{prefix}"
        self._address = host.strip("[]"), int(port)
        self._tls = _verifying_context() if scheme.lower() == "https" else None
        self._token = token
        self._start = f"POST {prefix}/api/v1/operations/"
        self._headers = f"Host: {authority}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        self._idle: list[HttpLine] = []
        self._pid = os.getpid()
        self._has_answered = False
        self._luggage = Luggage(self._send)

    def call(self, name: str, payload: Any) -> Any:
        if name in CARRY_JOBS and isinstance(payload, dict):
            return self._send(name, self._luggage.packed(name, payload))
        if name == "run.list" and isinstance(payload.get("limit"), int) and payload["limit"] > MAX_PAGE:
            return self._in_pages(name, payload)
        return self._send(name, payload)

    def _in_pages(self, name: str, payload: dict[str, Any]) -> list[Any]:
        found: list[Any] = []
        while (room := min(payload["limit"] - len(found), MAX_PAGE)) > 0:
            page = self._send(name, payload | {"limit": room} | ({"before": found[-1]["id"]} if found else {}))
            found += page
            if len(page) < room:
                break
        return found

    def _send(self, name: str, payload: Any) -> Any:
        """Every try carries the same key, so a change is made once however often it is sent."""
        if not self._token:
            raise Unauthenticated(f'{self.url} wants a token: set TOCKD_TOKEN to one from "tockd token create"')
        if not (name.isascii() and name.replace(".", "_").isidentifier()):
            raise Invalid(f"{name!r} is not the name of an operation")
        body = encode(payload)
        head = f"{self._start}{name} HTTP/1.1\r\n{self._headers}Idempotency-Key: {new_receipt()}\r\n"
        request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
        for pause in _PAUSES_IN_A_RESTART if self._has_answered else _PAUSES:
            try:
                status, headers, reply = self._exchange(request, patience_for(payload))
            except OSError as error:
                failure: Error = Unreachable(f"cannot reach {self.url}: {error.strerror or error}{self._advice(error)}")
                if isinstance(error, TimeoutError | ValueError):  # a certificate's fault is a ValueError too
                    break
                self.close()  # the other idle lines led to the same scheduler
            except ValueError:
                raise Unreachable(f"what answers at {self.url} does not speak HTTP") from None
            else:
                if status == 200 and headers.get(b"content-type", b"").startswith(b"application/json"):
                    self._has_answered = True
                    return json.loads(reply.decode())
                failure = self._error_in(status, headers, reply)
                if status not in _TRY_AGAIN:
                    break
            time.sleep(pause)
        raise failure

    def _advice(self, error: OSError) -> str:
        if hasattr(error, "verify_code"):
            return "; if a private authority signed it, or it signed itself, name that certificate in TOCKD_CA_FILE"
        if self._has_answered:
            return ""
        if self._tls:
            return "; if it has no certificate, write http://" if "WRONG_VERSION" in str(error) else ""
        return "; if it has a certificate, write https://" if isinstance(error, ConnectionResetError) else ""

    def scheduler_is_up(self) -> bool:
        """Without one, no call is answered at all."""
        return True

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for line in idle:
            line.close()

    def _exchange(self, request: bytes, patience: float) -> tuple[int, dict[bytes, bytes], bytes]:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self.close()
        try:
            line = self._idle.pop()
        except IndexError:
            line = HttpLine(*self._address, self._tls)
        try:
            reply = line.exchange(request, patience)
        except BaseException:
            line.close()
            raise
        if line.reusable:
            self._idle.append(line)
        else:
            line.close()
        return reply

    def _error_in(self, status: int, headers: dict[bytes, bytes], reply: bytes) -> Error:
        try:
            problem = json.loads(reply)
            problems = [(one["path"], one["message"]) for one in problem.get("errors", ())]
            return error_from_json({"code": problem["code"], "message": problem["detail"], "problems": problems})
        except (ValueError, LookupError, TypeError, AttributeError):
            moved = headers.get(b"location", b"").decode(errors="replace")
            advice = f"; it points to {moved}" if moved else ""
            return Unreachable(f"{self.url} answered {status}, and not as a scheduler does{advice}")


def _verifying_context() -> SSLContext:
    import ssl

    authorities = os.environ.get("TOCKD_CA_FILE") or None
    try:
        return ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise Invalid(f"TOCKD_CA_FILE: cannot read certificates from {authorities}: {error.strerror}") from None
