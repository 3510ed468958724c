"""The way to a scheduler: the usual one, or one that the client's settings name."""

from __future__ import annotations

import os

from tockd.client.transports import LocalTransport, open_transport
from tockd.dialects.xi.exits import NETWORK_ERROR, NO_PRIVILEGE, SET_UP_FAULT, UNKNOWN_HOST, Refusal
from tockd.wire.errors import Invalid, Unreachable, did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tockd.client.transports import Transport


def connect(host: str | None = None) -> Transport:
    """Calls fail while no scheduler runs; the store is never opened in its place."""
    if host and (server := _server_named(host)):
        return _NamedServer(*server)
    transport = open_transport()
    return transport.scheduler if isinstance(transport, LocalTransport) else transport


def split_host(text: str) -> tuple[str | None, str]:
    """`prod2:1234` is the host and the rest. A plain name has the host None."""
    host, _, rest = text.rpartition(":")
    return host or None, rest


def server_names() -> list[str]:
    return list(_read_servers(_settings_path()))


def require_admin(scheduler: Transport, verb: str, status: int = NO_PRIVILEGE) -> None:
    """The scheduler would refuse too, but with the status for a mode, and not for a privilege."""
    if scheduler.call("user.me", {})["role"] != "admin":
        raise Refusal(status, f"only an admin may {verb}")


class _NamedServer:
    def __init__(self, url: str, token: str) -> None:
        from tockd.client.remote import RemoteTransport

        self._transport = RemoteTransport(url, token)

    def call(self, name: str, payload: Any) -> Any:
        try:
            return self._transport.call(name, payload)
        except Unreachable as error:
            raise Refusal(NETWORK_ERROR, str(error)) from None

    def close(self) -> None:
        self._transport.close()


def _server_named(host: str) -> tuple[str, str] | None:
    """None for this machine. Each server has its own token, so that TOCKD_TOKEN never goes to another."""
    servers = _read_servers(path := _settings_path())
    if host.lower() in servers:
        return servers[host.lower()]
    own = os.uname().nodename.lower()
    if host.lower() in ("localhost", own, own.partition(".")[0]):
        return None
    raise Refusal(UNKNOWN_HOST, f'{path} names no server "{host}"{did_you_mean(host, servers)}')


def _settings_path() -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "tockd", "client.yaml")


def _read_servers(path: str) -> dict[str, tuple[str, str]]:
    if not os.path.exists(path):
        return {}
    from pathlib import Path

    from tockd.config.yamltext import read_documents

    if os.stat(path).st_mode & 0o077:
        raise Refusal(SET_UP_FAULT, f'{path} holds tokens and is open to others; run "chmod 600" on it')
    try:
        documents = [document.data for document in read_documents(Path(path)) if document.data]
    except Invalid as error:
        raise Refusal(SET_UP_FAULT, str(error)) from None
    match documents:
        case []:
            return {}
        case [{"servers": dict(servers), **others}] if not others:
            return {name.lower(): _url_and_token(path, name, server) for name, server in servers.items()}
    raise Refusal(SET_UP_FAULT, f'{path} wants one key, "servers", with a "url" and a "token" under each name')


def _url_and_token(path: str, name: str, server: object) -> tuple[str, str]:
    match server:
        case {"url": str(url), "token": str(token), **others} if not others:
            return url, token
    raise Refusal(SET_UP_FAULT, f'{path}: servers.{name} wants a "url" and a "token", and nothing else')
