"""How many top-level runs have ended, by queue, job and state, so that a count need not walk the history."""

from collections.abc import Mapping

from tockd.store.connection import Connection

Key = tuple[str | None, str | None, str]  # queue, job, state


def add(db: Connection, changes: Mapping[Key, int], home: str = "") -> None:
    """A turn under the shared lock gives its `home`, whose rows no other turn waits for."""
    for (queue, job, state), change in changes.items():
        if change:
            db.send(
                """INSERT INTO endings VALUES (?, ?, ?, ?, ?)
                ON CONFLICT (queue, job, state, home) DO UPDATE SET runs = endings.runs + excluded.runs""",
                *(queue or "", job or "", state, home, change),
            )


def count(db: Connection, queue: str | None, job: str | None, state: str | None) -> int:
    sql = """SELECT sum(runs) FROM endings
        WHERE coalesce(?, queue) = queue AND coalesce(?, job) = job AND coalesce(?, state) = state"""
    return int(db.value(sql, queue, job, state) or 0)
