"""Definitions and saved environments, each stored once under its digest.

On PostgreSQL a submit takes no lock, so it pins the row that it relies on, and pruning passes over pinned rows.
"""

import base64
import hashlib
from collections.abc import Iterable

from tockd.store.connection import Connection, Row


def digest_of(*texts: str) -> str:
    return base64.urlsafe_b64encode(hashlib.blake2b("\0".join(texts).encode(), digest_size=15).digest()).decode()


def ensure(db: Connection, digest: str, body: str, sealed_environment: str | None) -> None:
    while not db.row("SELECT 1 FROM definitions WHERE digest = ? /* postgres: FOR KEY SHARE */", digest):
        environment = _ensure_environment(db, sealed_environment) if sealed_environment else None
        if db.execute("INSERT INTO definitions VALUES (?, ?, ?) ON CONFLICT DO NOTHING", digest, body, environment):
            return


def _ensure_environment(db: Connection, sealed: str) -> str:
    digest = digest_of(sealed)
    while not db.row("SELECT 1 FROM environments WHERE digest = ? /* postgres: FOR KEY SHARE */", digest):
        db.execute("INSERT INTO environments VALUES (?, ?) ON CONFLICT DO NOTHING", digest, sealed)
    return digest


def read(db: Connection, digest: str) -> Row | None:
    """The body and the sealed environment."""
    return db.row(
        """SELECT body, sealed FROM definitions LEFT JOIN environments ON environments.digest = environment
        WHERE definitions.digest = ?""",
        digest,
    )


def delete_unused(db: Connection, digests: Iterable[str]) -> None:
    environments = set()
    for digest in digests:
        if db.row("SELECT 1 FROM definitions WHERE digest = ? /* postgres: FOR UPDATE SKIP LOCKED */", digest):
            environments.add(
                db.value(
                    """DELETE FROM definitions WHERE digest = ?1
                    AND NOT EXISTS (SELECT 1 FROM runs WHERE definition = ?1 AND parent_id IS NULL)
                    AND NOT EXISTS (SELECT 1 FROM former_definitions WHERE definition = ?1)
                    AND NOT EXISTS (SELECT 1 FROM job_versions WHERE definition = ?1) RETURNING environment""",
                    digest,
                )
            )
    for digest in environments - {None}:
        if db.row("SELECT 1 FROM environments WHERE digest = ? /* postgres: FOR UPDATE SKIP LOCKED */", digest):
            db.execute(
                """DELETE FROM environments WHERE digest = ?1
                AND NOT EXISTS (SELECT 1 FROM definitions WHERE environment = ?1)""",
                digest,
            )
