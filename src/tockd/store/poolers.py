"""Tells a connection pooler, such as PgBouncer, from PostgreSQL itself."""

import psycopg
from psycopg.conninfo import conninfo_to_dict


def is_pooled(url: str) -> bool:
    """A pooler greets each client with a process id of its own invention."""
    timeout = conninfo_to_dict(url).get("connect_timeout", 10)
    with psycopg.connect(url, autocommit=True, connect_timeout=timeout) as db:
        return db.execute("SELECT pg_backend_pid()").fetchone() != (db.info.backend_pid,)
