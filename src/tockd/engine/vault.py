"""The site's secrets: their values for the runs that name them, and their spellings for masking everywhere."""

import contextlib

from tockd.config.sealing import Sealer, Unsealable
from tockd.logs.masking import Masker, spellings
from tockd.store import secrets
from tockd.store.connection import Connection
from tockd.wire.errors import NotFound, did_you_mean


class Vault:
    def __init__(self, sealer: Sealer) -> None:
        self.masks: list[str] = []
        self.masker: Masker | None = None
        self._sealer = sealer
        self._sealed: list[str] = []

    def refresh(self, db: Connection) -> None:
        sealed = [row[1] for row in secrets.every(db)]
        if sealed != self._sealed:
            masks = []
            for one in sealed:
                with contextlib.suppress(Unsealable):  # the run that asks for it will say so
                    masks += spellings(self._sealer.unseal(one))
            self._sealed, self.masks, self.masker = sealed, masks, Masker(masks) if masks else None

    def value(self, db: Connection, name: str) -> str:
        if (sealed := secrets.find(db, name)) is None:
            nearest = did_you_mean(name, (row[0] for row in secrets.every(db)))
            raise NotFound(f'there is no secret "{name}"{nearest or f"; store it with: tockd secret set {name}"}')
        try:
            return self._sealer.unseal(sealed)
        except Unsealable as error:
            raise NotFound(f'the secret "{name}" cannot be opened: {error}') from None
