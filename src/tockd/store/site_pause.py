"""The pause of the whole site, for maintenance and after a restore."""

from typing import NamedTuple

from tockd.store.connection import Connection


class Pause(NamedTuple):
    since: int
    by: str
    reason: str | None

    def __str__(self) -> str:
        return f"paused by {self.by}" + (f" ({self.reason})" if self.reason else "")


def get(db: Connection) -> Pause | None:
    row = db.row("SELECT since, paused_by, reason FROM site_pause")
    return Pause(*row) if row else None


def save(db: Connection, pause: Pause | None) -> None:
    db.execute("DELETE FROM site_pause")
    if pause:
        db.execute("INSERT INTO site_pause VALUES (?, ?, ?)", *pause)
