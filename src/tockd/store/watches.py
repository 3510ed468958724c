"""The version of each watched file that a job has dealt with. A version holds no space."""

import hashlib
import os
import re
from urllib.parse import quote, unquote

from tockd.store.connection import Connection, Row

_NEEDS_ESCAPE = re.compile("[%\udc80-\udcff]")
_LONGEST_KEY = 2000  # bytes; PostgreSQL cannot index much more


def version_of(db: Connection, job_id: int, path: str) -> str | None:
    text: str | None = db.value("SELECT version FROM watched_files WHERE job_id = ? AND path = ?", job_id, _key(path))
    return text and text.partition(" ")[0]


def save(db: Connection, job_id: int, path: str, version: str) -> None:
    sql = """INSERT INTO watched_files (job_id, path, version) VALUES (?, ?, ?)
        ON CONFLICT (job_id, path) DO UPDATE SET version = excluded.version"""
    key, escaped = _key(path), _escaped(path)
    db.execute(sql, job_id, key, version if key == escaped else f"{version} {escaped}")


def forget(db: Connection, job_id: int, path: str) -> None:
    db.execute("DELETE FROM watched_files WHERE job_id = ? AND path = ?", job_id, _key(path))


def forget_job(db: Connection, job_id: int) -> None:
    db.execute("DELETE FROM watched_files WHERE job_id = ?", job_id)


def page(db: Connection, job_id: int, after: str, limit: int) -> list[tuple[str, str]]:
    """Paths with their versions. `after` is the last path of the page before."""
    sql = "SELECT path, version FROM watched_files WHERE job_id = ? AND path > ? ORDER BY path LIMIT ?"
    found = []
    for key, text in db.rows(sql, job_id, _key(after), limit):
        version, _, long_path = text.partition(" ")
        found.append((unquote(long_path or key, errors="surrogateescape"), version))
    return found


def listeners_revision(db: Connection) -> Row:
    sql = """SELECT count(*), sum(id), sum(revision), max(changed_at) FROM jobs
        WHERE listens = 1 AND paused = 0 AND NOT EXISTS (SELECT 1 FROM site_pause)"""
    return db.rows(sql)[0]


def _escaped(path: str) -> str:
    """A file's name is any bytes, and the store takes only valid text."""
    return _NEEDS_ESCAPE.sub(lambda found: quote(os.fsencode(found[0])), path)


def _key(path: str) -> str:
    """A very long path goes by its digest, and is itself kept after the version."""
    escaped = _escaped(path)
    return escaped if len(escaped.encode()) <= _LONGEST_KEY else hashlib.sha256(escaped.encode()).hexdigest()
