"""Idempotency keys and webhook deliveries that have been seen, each with what it was answered."""

import itertools

from tockd.store.connection import Connection

_TIDY_EVERY = 64
_added = itertools.count()


def find(db: Connection, key: str) -> str | None:
    reply: str | None = db.value("SELECT reply FROM request_keys WHERE id = ?", key)
    return reply


def add(db: Connection, key: str, reply: str, now: int, lifetime: int) -> None:
    """Fails if the same key is being added elsewhere. Those who add also clear away, faster than they add."""
    db.execute("INSERT INTO request_keys VALUES (?, ?, ?)", key, reply, now + lifetime)
    if next(_added) % _TIDY_EVERY == 0:
        expired = "SELECT id FROM request_keys WHERE expires_at < ? ORDER BY expires_at LIMIT ?"
        db.execute(f"DELETE FROM request_keys WHERE id IN ({expired})", now, 4 * _TIDY_EVERY)
