"""What a database can tell of its own state."""

from typing import NamedTuple

from tockd.store.connection import Connection

_OLD_SECONDS = 600
_OLD_TRANSACTIONS = 50_000


class OldTransaction(NamedTuple):
    pid: int
    user: str | None
    application: str | None
    behind: int  # how many transactions have begun since

    def __str__(self) -> str:
        return (
            f'PostgreSQL\'s process {self.pid} (user {self.user}, "{self.application}") has an old transaction open, '
            f"{self.behind:,} behind; it blocks vacuum, and starts get slower for as long as it lasts"
        )


def oldest_transaction(db: Connection) -> OldTransaction | None:
    """PostgreSQL only. Another role's start time is hidden, so its distance in transactions counts too."""
    row = db.row(
        """SELECT pid, usename::text, application_name, greatest(age(backend_xmin), age(backend_xid)) AS behind
        FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND usename IS NOT NULL AND coalesce(backend_xmin, backend_xid) IS NOT NULL
            AND (datname = current_database() OR datname IS NULL OR backend_xid IS NOT NULL)
            AND (greatest(age(backend_xmin), age(backend_xid)) > ? OR extract(epoch FROM now() - xact_start) > ?)
        ORDER BY behind DESC LIMIT 1""",
        *(_OLD_TRANSACTIONS, _OLD_SECONDS),
    )
    return OldTransaction(*row) if row else None


def settings_turned_off(db: Connection) -> list[str]:
    """PostgreSQL only. `synchronous_commit` is not among them, as tockd turns it on for its own commits."""
    sql = "SELECT name FROM pg_settings WHERE name IN ('fsync', 'full_page_writes', 'autovacuum') AND setting = 'off'"
    return [name for (name,) in db.rows(sql)]


def damage(db: Connection) -> list[str]:
    """SQLite only. It reads the whole file."""
    return [text for (text,) in db.rows("PRAGMA integrity_check(3)") if text != "ok"]


def overdue(db: Connection, due_before: int, limit: int) -> list[int]:
    """The oldest runs that are ready or blocked, one for each entry of the line."""
    sql = """SELECT first_id FROM line CROSS JOIN runs
        WHERE runs.id = first_id AND (awaits IS NULL OR awaits NOT IN ('time', 'retry', 'timeout', 'delivery'))
            AND runs.due_at < ? AND runs.created_at < ?
        ORDER BY runs.due_at, first_id LIMIT ?"""
    return [run_id for (run_id,) in db.rows(sql, due_before, due_before, limit)]
