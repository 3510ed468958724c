"""How the scheduler serves HTTP."""

import ipaddress
import re
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from tockd.model.fields import FilledText, Name, Shape, as_list

OFF = "off"

_ADDRESS = re.compile(r"(?:(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_.-]+)):)?([0-9]{1,5})")
_PUBLIC_URL = re.compile(r"https?://(\[[0-9a-fA-F:.]+\]|[A-Za-z0-9_.-]+)(:[0-9]{1,5})?(/[A-Za-z0-9_.~-]+)*")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


DEFAULT_ADDRESS = Address("127.0.0.1", 8625)


def parse_address(text: str) -> Address | None:
    """None for "off". A port alone is on loopback."""
    if text.strip().lower() == OFF:
        return None
    if not (found := _ADDRESS.fullmatch(text.strip())) or int(found[3]) > 65535:
        raise ValueError(f'wants HOST:PORT, such as "{DEFAULT_ADDRESS}" or "[::1]:8625", or "off"; got "{text}"')
    return Address(found[1] or found[2] or DEFAULT_ADDRESS.host, int(found[3]))


def _address(value: Any) -> str:
    return str(parse_address(OFF if value is False else str(value)) or OFF)


def _public_url(text: str) -> str:
    if not _PUBLIC_URL.fullmatch(text.rstrip("/")):
        raise ValueError(f'wants a URL such as "https://example.org/tockd"; got "{text}"')
    return text.rstrip("/")


def _network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise ValueError(f'wants an address or a network, such as "10.0.0.0/24"; got "{text}"') from None


class Tls(Shape):
    """PEM files. Relative paths count from the home."""

    cert: FilledText
    key: FilledText | None = None  # if it is not in `cert`


class ServerSettings(Shape):
    listen: Annotated[str, BeforeValidator(_address)] | None = None
    tls: Tls | None = None
    url: Annotated[str, AfterValidator(_public_url)] | None = None  # what users type, if a proxy is in front
    proxies: Annotated[list[Annotated[str, AfterValidator(_network)]], BeforeValidator(as_list)] = Field(
        default_factory=list
    )
    hosts: Annotated[list[Name], BeforeValidator(as_list)] = Field(default_factory=list)

    @property
    def prefix(self) -> str:
        return urlsplit(self.url or "").path
