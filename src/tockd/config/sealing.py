"""Seals what must not be readable in the database or a backup of it. The key stays in the home."""

import base64
import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from tockd.wire.errors import Error
from tockd.wire.home import Home, read_or_create

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_KEY_BYTES = 64


class Unsealable(Error):
    pass


def new_key() -> bytes:
    return base64.b64encode(os.urandom(_KEY_BYTES)) + b"\n"


class Sealer:
    """The same text always seals to the same string, so that it is stored once."""

    def __init__(self, home: Home, before_first_use: Callable[[], None] = lambda: None) -> None:
        self._key_path = home.key
        self._before_first_use = before_first_use

    def seal(self, text: str) -> str:
        return base64.b64encode(self._cipher.encrypt(text.encode(errors="surrogateescape"), None)).decode()

    def unseal(self, sealed: str) -> str:
        from cryptography.exceptions import InvalidTag

        # A new key could open nothing, and would stand in the way of the old one.
        if "_cipher" not in vars(self) and not os.path.exists(self._key_path):
            raise Unsealable(f"{self._key_path} is missing, and another key cannot take its place")
        try:
            return self._cipher.decrypt(base64.b64decode(sealed), None).decode(errors="surrogateescape")
        except InvalidTag:
            raise Unsealable(f"it was sealed with another key than {self._key_path}") from None

    def opens(self, sealed: str) -> bool:
        try:
            self.unseal(sealed)
        except Unsealable:
            return False
        return True

    @cached_property
    def _cipher(self) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        self._before_first_use()
        key = read_or_create(self._key_path, new_key())
        try:
            return AESSIV(base64.b64decode(key))
        except ValueError:
            raise Unsealable(f"{self._key_path} does not hold a key") from None
