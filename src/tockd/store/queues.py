"""What operators have set on queues. A queue needs no row to be used."""

from typing import NamedTuple

from tockd.store.connection import Connection


class QueueSwitches(NamedTuple):
    paused: bool = False
    limit: int | None = None


def every(db: Connection) -> dict[str, QueueSwitches]:
    rows = db.rows("SELECT name, paused, max_running FROM queues")
    return {name: QueueSwitches(bool(paused), limit) for name, paused, limit in rows}


def get(db: Connection, name: str) -> QueueSwitches:
    row = db.row("SELECT paused, max_running FROM queues WHERE name = ?", name)
    return QueueSwitches(bool(row[0]), row[1]) if row else QueueSwitches()


def save(db: Connection, name: str, switches: QueueSwitches) -> None:
    db.execute("DELETE FROM queues WHERE name = ?", name)
    if switches != QueueSwitches():
        db.execute("INSERT INTO queues VALUES (?, ?, ?)", name, int(switches.paused), switches.limit)
