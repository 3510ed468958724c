"""Reads addresses as people write them, and spells them as mail wants them."""

import re
from contextlib import suppress
from email.utils import formataddr
from typing import NamedTuple

import idna

from tockd.actions.mail.headers import encoded, is_plain, one_line
from tockd.wire.failure import ActionFailed

_ENTRY = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,;])+')
_NAMED = re.compile(r'(?:"((?:[^"\\]|\\.)*)"\s*|([^<>@"]*))<([^<>]*)>')
_ATOM = r"[-A-Za-z0-9!#$%&'*+/=?^_`{|}~]+"
_ADDRESS = re.compile(rf"(?!.*=\?){_ATOM}(\.{_ATOM})*@[-\w]+(\.[-\w]+)*", re.ASCII)


class Mailbox(NamedTuple):
    name: str
    address: str


def parse_mailboxes(key: str, entries: list[str]) -> list[Mailbox]:
    written = (text.strip() for entry in entries for text in _ENTRY.findall(one_line(key, entry or "")))
    return [_mailbox(key, text) for text in written if text]


def _mailbox(key: str, text: str) -> Mailbox:
    name, address = "", text
    if named := _NAMED.fullmatch(text):
        name, address = re.sub(r"\\(.)", r"\1", named[1] or "") or named[2] or "", named[3].strip()
    local, _, domain = address.rpartition("@")
    if not domain.isascii():
        with suppress(UnicodeError):
            address = f"{local}@{idna.encode(domain, uts46=True).decode()}"
    if len(address) > 254 or not _ADDRESS.fullmatch(address):
        advice = 'write ada@example.org, or "Lovelace, Ada" <ada@example.org>'
        raise ActionFailed(
            f'"{key}": {text!r} is not a mail address; {advice if local.isascii() else "use only ASCII before the @"}'
        )
    return Mailbox(name.strip(), address)


def distinct(addresses: list[str]) -> list[str]:
    first_spellings: dict[str, str] = {}
    for address in addresses:
        first_spellings.setdefault(address.lower(), address)
    return list(first_spellings.values())


def spell(mailbox: Mailbox) -> str:
    if is_plain(mailbox.name):
        return formataddr(mailbox)
    return f"{encoded('Reply-To', mailbox.name)} <{mailbox.address}>"
