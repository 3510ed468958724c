"""What all nodes hold in common: the fingerprint of the key, requests for that key, and the site's settings."""

from typing import NamedTuple

from tockd.store.connection import Connection, Row

# These two are used outside any transaction, where the schema must be named.
OPEN_REQUESTS = "SELECT id, public_key FROM tockd.key_requests WHERE wrapped IS NULL LIMIT 100"
ANSWER = "UPDATE tockd.key_requests SET wrapped = ? WHERE id = ? AND wrapped IS NULL RETURNING id"


class Published(NamedTuple):
    version: int
    zone: str | None
    sealed: str


def fingerprint(db: Connection) -> Row | None:
    """With the time at which it was stored."""
    return db.row("SELECT fingerprint, made_at FROM site_key")


def offer_fingerprint(db: Connection, fingerprint: str, now: int) -> bool:
    """False if the site has one."""
    return bool(db.execute("INSERT INTO site_key VALUES (1, ?, ?) ON CONFLICT DO NOTHING", fingerprint, now))


def forget_key(db: Connection) -> None:
    for table in ("site_key", "site_settings"):
        db.execute(f"DELETE FROM {table}")


def has_secrets(db: Connection) -> bool:
    return bool(db.row("SELECT 1 FROM secrets LIMIT 1"))


def ask(db: Connection, request_id: str, public_key: str, now: int) -> None:
    db.execute("INSERT INTO key_requests VALUES (?, ?, ?, NULL)", request_id, public_key, now)


def answer_to(db: Connection, request_id: str) -> str | None:
    wrapped: str | None = db.value("SELECT wrapped FROM key_requests WHERE id = ?", request_id)
    return wrapped


def withdraw(db: Connection, request_id: str, and_those_before: int) -> None:
    db.execute("DELETE FROM key_requests WHERE id = ? OR asked_at < ?", request_id, and_those_before)


def has_settings(db: Connection) -> bool:
    return bool(db.row("SELECT 1 FROM site_settings"))


def settings_other_than(db: Connection, version: int) -> Published | None:
    row = db.row("SELECT version, zone, sealed FROM site_settings WHERE version <> ?", version)
    return Published(*row) if row else None


def publish(db: Connection, settings: Published) -> None:
    sql = """INSERT INTO site_settings VALUES (1, ?, ?, ?)
        ON CONFLICT (one) DO UPDATE SET version = excluded.version, zone = excluded.zone, sealed = excluded.sealed"""
    db.execute(sql, *settings)
