"""What operators have set on queues. A queue needs no row to be used."""

from typing import NamedTuple

from tockd.config.settings import QueueSettings
from tockd.store.connection import Connection

COLUMNS = "paused, max_running, rate, next_at"


class QueueSwitches(NamedTuple):
    paused: int | None = None
    limit: int | None = None
    rate: str | None = None
    next_at: int | None = None

    def over(self, settings: QueueSettings) -> "QueueSwitches":
        """What an operator has set goes before what config.yaml says."""
        return self._replace(limit=self.limit or settings.limit, rate=self.rate or settings.rate)


def every(db: Connection) -> dict[str, QueueSwitches]:
    return {name: QueueSwitches(*rest) for name, *rest in db.rows(f"SELECT name, {COLUMNS} FROM queues")}


def get(db: Connection, name: str) -> QueueSwitches:
    return QueueSwitches(*db.row(f"SELECT {COLUMNS} FROM queues WHERE name = ?", name) or ())


def save(db: Connection, name: str, switches: QueueSwitches) -> None:
    db.execute("DELETE FROM queues WHERE name = ?", name)
    if any(switches):
        db.execute("INSERT INTO queues VALUES (?, ?, ?, ?, ?)", name, int(switches.paused or 0), *switches[1:])
