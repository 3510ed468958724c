"""Selecting and counting top-level runs. Each queue and state is a range of one index, and the ranges are merged."""

from dataclasses import dataclass
from typing import Any

from tockd.model.run import Run
from tockd.model.states import TRANSITIONS, State
from tockd.store import runs
from tockd.store.connection import Connection

_QUEUES = """WITH RECURSIVE names(name) AS (
        SELECT min(queue) FROM runs WHERE parent_id IS NULL
        UNION ALL
        SELECT (SELECT min(queue) FROM runs WHERE parent_id IS NULL AND queue > names.name)
        FROM names WHERE name IS NOT NULL
    )"""
_ONE_NAME = "WITH names(name) AS (SELECT CAST(?4 AS TEXT))"
_ALL_STATES = " UNION ALL ".join(f"SELECT '{state}' AS wanted" for state in TRANSITIONS)


@dataclass(frozen=True)
class Filter:
    state: State | None = None
    job: str | None = None
    queue: str | None = None
    before: int | None = None
    messages_only: bool = False

    def within(self, name: str, state: str) -> str:
        """One range, given as two SQL terms. `?2` is `before`, and `?3` the queue."""
        of_job = f"job_id IS NOT NULL AND job = {name} AND coalesce(?3, queue) = queue || ''"
        of_queue = f"parent_id IS NULL AND queue = {name} AND coalesce(?3, '') IS NOT NULL"
        if self.messages_only:
            of_queue += " AND kind = 'message'"
        return f"{of_job if self.job else of_queue} AND state = {state} AND id < ?2"

    def for_each_range(self, db: Connection, aggregate: str) -> list[tuple[Any, ...]]:
        """Rows of the aggregate's value, the range's name and its state."""
        name = self.job or self.queue
        sql = f"""{_ONE_NAME if name else _QUEUES}
            SELECT (SELECT {aggregate} FROM runs WHERE {self.within("names.name", "wanted")}), names.name, wanted
            FROM names, ({_ALL_STATES}) AS states WHERE coalesce(?1, wanted) = wanted"""
        return db.rows(sql, self.state, self.last_id + 1, self.queue, *([name] if name else []))

    @property
    def last_id(self) -> int:
        return 2**62 if self.before is None else self.before - 1


def queues_in_use(db: Connection) -> list[str]:
    return [row[0] for row in db.rows(f"{_QUEUES} SELECT name FROM names WHERE name IS NOT NULL")]


def count(db: Connection, which: Filter) -> int:
    return sum(row[0] for row in which.for_each_range(db, "count(*)"))


def newest(db: Connection, which: Filter, limit: int) -> list[Run]:
    ids: list[int] = []
    sql = f"SELECT id FROM runs WHERE {which.within('?4', '?5')} ORDER BY id DESC LIMIT ?1"
    for top, name, state in sorted((row for row in which.for_each_range(db, "max(id)") if row[0]), reverse=True):
        if len(ids) == limit and top < ids[-1]:
            break
        ids += [row[0] for row in db.rows(sql, limit, which.last_id + 1, which.queue, name, state)]
        ids = sorted(ids, reverse=True)[:limit]
    return runs.get_many(db, ids)[::-1]
