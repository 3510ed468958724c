"""The start of the machine that each home's scheduler has last seen."""

from tockd.store.connection import Connection


def last_seen(db: Connection, home: str) -> str | None:
    row = db.row("SELECT boot FROM boots WHERE home = ?", home)
    return row[0] if row else None


def note(db: Connection, home: str, boot: str) -> None:
    db.execute("INSERT INTO boots VALUES (?, ?) ON CONFLICT (home) DO UPDATE SET boot = excluded.boot", home, boot)


def jobs_that_may_wait(db: Connection) -> list[int]:
    """Those that mention `@reboot` anywhere, so that the rest need not be parsed."""
    sql = """SELECT id FROM jobs JOIN definitions ON digest = definition
        WHERE paused = 0 AND lower(body) LIKE ? ORDER BY id"""
    return [row[0] for row in db.rows(sql, "%@reboot%")]
