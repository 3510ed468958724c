"""Opens the listening socket. It imports nothing heavy, so the engine need not wait for the web framework."""

import errno
import ipaddress
import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from tockd.config.server import DEFAULT_ADDRESS, Address, ServerSettings, parse_address
from tockd.wire.errors import Conflict, Invalid
from tockd.wire.home import Home

if TYPE_CHECKING:
    from ssl import SSLContext

BACKLOG = 2048
_UNREAD_MILLISECONDS = 600_000


class Plan(NamedTuple):
    """What the settings ask for, checked as far as it can be without taking the port."""

    address: Address
    is_default: bool
    settings: ServerSettings
    tls: "SSLContext | None"
    hosts: list[str]


def plan_for(home: Home, settings: ServerSettings, listen: str | None) -> Plan | None:
    """None if HTTP is off. `listen` is the command's option, which goes before TOCKD_LISTEN and the settings."""
    given = listen or os.environ.get("TOCKD_LISTEN") or settings.listen
    try:
        address = parse_address(given) if given else DEFAULT_ADDRESS
    except ValueError as error:
        raise Invalid(f"{'--listen' if listen else 'TOCKD_LISTEN'} {error}") from None
    if address is None:
        return None
    hosts = ["localhost", address.host, socket.gethostname(), *settings.hosts]
    hosts += [urlsplit(settings.url).hostname or ""] if settings.url else []
    if not settings.tls:
        return Plan(address, not given, settings, None, hosts)
    cert, key = (Path(home.path, Path(one or settings.tls.cert).expanduser()) for _, one in settings.tls)
    return Plan(address, not given, settings, _tls_context(cert, key), hosts + _names_in(cert))


def open_listener(plan: Plan) -> socket.socket:
    try:
        try:
            listener = _bind(plan.address)
        except OSError as error:
            if not (plan.is_default and error.errno == errno.EADDRINUSE):
                raise
            listener = _bind(plan.address._replace(port=0))
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Conflict(f"cannot listen on {plan.address}: {cause}") from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # ends a connection whose peer has stopped reading
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MILLISECONDS)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(plan: Plan, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else plan.address.host
    return f"{'https' if plan.tls else 'http'}://{Address(host, port)}"


def warning_for(plan: Plan, listener: socket.socket) -> str | None:
    if is_loopback(listener) or plan.tls or plan.settings.proxies:
        return None
    return (
        f"{plan.address} is open to other machines without TLS: whoever can read the traffic gets its tokens and logs,"
        ' and with a token can run commands here. Set "tls", or "proxies", under "server" in config.yaml'
    )


def _bind(address: Address) -> socket.socket:
    found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    family, *_, place = min(found, key=lambda one: one[0])  # IPv4, if the name has both
    return socket.create_server(place, family=family, backlog=BACKLOG, dualstack_ipv6=address.host == "::")


def _tls_context(cert: Path, key: Path) -> "SSLContext":
    import ssl

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key, password=b"")  # or OpenSSL would ask at the terminal
    except ssl.SSLError:
        raise Invalid(f"server.tls: {cert} and {key} are not a PEM certificate and its unencrypted key") from None
    except OSError as error:
        raise Invalid(
            f"server.tls: cannot read {key if os.access(cert, os.R_OK) else cert}: {error.strerror}"
        ) from None
    return context


def _names_in(cert: Path) -> list[str]:
    from cryptography import x509

    extensions = x509.load_pem_x509_certificates(cert.read_bytes())[0].extensions
    lists = [one.value for one in extensions if isinstance(one.value, x509.SubjectAlternativeName)]
    return [name for names in lists for name in names.get_values_for_type(x509.DNSName)]
