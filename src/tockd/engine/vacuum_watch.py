"""Duty: names, in the log of events, a transaction that keeps PostgreSQL from vacuuming."""

import logging
import time

from tockd.engine.transaction import Transaction
from tockd.store import health

log = logging.getLogger("tockd")

_LOOK_SECONDS = 60.0


class VacuumWatch:
    def __init__(self) -> None:
        self._look_at = 0.0
        self._named: int | None = None

    def look(self, tx: Transaction) -> None:
        if not tx.site.database.url or time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + _LOOK_SECONDS
        old = health.oldest_transaction(tx.db)
        if old and old.pid != self._named:
            tx.record("store.vacuum_blocked", **old._asdict())
            log.warning("%s", old)
        self._named = old.pid if old else None
