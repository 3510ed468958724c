"""Selecting and counting top-level runs. Each queue and state is a range of one index, and the ranges are merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tockd.model.identity import Identity
from tockd.model.modes import Right
from tockd.model.run import Run
from tockd.model.states import FINAL, TRANSITIONS, State
from tockd.store import endings, runs, sharing
from tockd.store.connection import Connection, Row

Term = tuple[str, list[Any]]  # SQL to add to a WHERE, and its values

_QUEUES = """WITH RECURSIVE names(name) AS (
        SELECT min(queue) FROM runs WHERE parent_id IS NULL
        UNION ALL
        SELECT (SELECT min(queue) FROM runs WHERE parent_id IS NULL AND queue > names.name)
        FROM names WHERE name IS NOT NULL
    )"""
_ONE_NAME = "WITH names(name) AS (SELECT CAST(? AS TEXT))"
_ALL_STATES = " UNION ALL ".join(f"SELECT '{state}' AS wanted" for state in TRANSITIONS)


@dataclass(frozen=True)
class Filter:
    state: State | None = None
    job: str | None = None
    queue: str | None = None
    before: int | None = None
    messages_only: bool = False
    caller: Identity | None = None  # only the runs on which this one has `right`
    right: Right = Right.READ
    after: int = 0

    def within(self, name: str, state: str) -> Term:
        """One range, given as two SQL terms."""
        sql = f"job_id IS NOT NULL AND job = {name}" if self.job else f"parent_id IS NULL AND queue = {name}"
        if self.messages_only:
            sql += " AND kind = 'message'"
        bounds = [self.after, 2**62 if self.before is None else self.before]
        return f"{sql} AND state = {state} AND id > ? AND id < ?", bounds

    def for_each_range(self, db: Connection, select: str, more: Term = ("", [])) -> list[Row]:
        """Rows of what is selected from the range, the range's name and its state."""
        name, (within, bounds) = self.job or self.queue, self.within("names.name", "wanted")
        sql = f"""{_ONE_NAME if name else _QUEUES}
            SELECT (SELECT {select} FROM runs WHERE {within}{more[0]}), names.name, wanted
            FROM names, ({_ALL_STATES}) AS states WHERE coalesce(?, wanted) = wanted"""
        return db.rows(sql, *([name] if name else []), *bounds, *more[1], self.state)

    @property
    def rest(self) -> Term:
        """What no range answers."""
        sql, values = sharing.allowed(self.caller, self.right)
        return (f"{sql} AND queue || '' = ?", [*values, self.queue]) if self.job and self.queue else (sql, values)


def queues_in_use(db: Connection) -> list[str]:
    return [row[0] for row in db.rows(f"{_QUEUES} SELECT name FROM names WHERE name IS NOT NULL")]


def count(db: Connection, which: Filter) -> int:
    """Ended runs are counted already. Only a part of the history has to be walked for."""
    if which.before is not None or which.after or which.messages_only:
        return _walk(db, which)
    states = [which.state] if which.state else list(TRANSITIONS)
    total = endings.count(db, which.queue, which.job, which.state)
    total += sum(_walk(db, replace(which, state=state, caller=None)) for state in states if state not in FINAL)
    if which.caller and not which.caller.is_admin:
        denied, values = sharing.denied(which.caller)
        for column, value in (("queue", which.queue), ("job", which.job)):
            if value:  # in a spelling that keeps the planner to the index of hidden runs
                denied, values = f"{denied} AND {column} || '' = ?", [*values, value]
        total -= db.value(f"SELECT count(*) FROM runs WHERE {_in_states(states)} AND {denied}", *states, *values)
    return total


def _walk(db: Connection, which: Filter) -> int:
    return sum(row[0] for row in which.for_each_range(db, "count(*)", which.rest))


def hidden_counts(db: Connection, caller: Identity, states: Sequence[str]) -> dict[tuple[str, str], int]:
    """By queue and state."""
    if caller.is_admin:
        return {}
    denied, values = sharing.denied(caller)
    sql = f"SELECT state, queue, count(*) FROM runs WHERE {_in_states(states)} AND {denied} GROUP BY state, queue"
    return {(queue, state): total for state, queue, total in db.rows(sql, *states, *values)}


def _in_states(states: Sequence[str]) -> str:
    return f"state IN ({', '.join('?' * len(states))})"


def newest(db: Connection, which: Filter, limit: int, more: Term = ("", [])) -> list[Run]:
    return runs.get_many(db, newest_ids(db, which, limit, more))[::-1]


def newest_ids(db: Connection, which: Filter, limit: int, more: Term) -> list[int]:
    ids: list[int] = []
    (within, (after, before)), rest = which.within("?", "?"), which.rest
    sql = f"SELECT id FROM runs WHERE {within}{rest[0]}{more[0]} ORDER BY id DESC LIMIT ?"
    for top, name, state in sorted((row for row in which.for_each_range(db, "max(id)") if row[0]), reverse=True):
        if len(ids) == limit and top < (after := ids[-1]):
            break
        ids += [row[0] for row in db.rows(sql, name, state, after, before, *rest[1], *more[1], limit)]
        ids = sorted(ids, reverse=True)[:limit]
    return ids


def latest_of_each_job(db: Connection) -> dict[str, Run]:
    sql = f"""SELECT max((SELECT max(id) FROM runs WHERE job_id IS NOT NULL AND job = jobs.name AND state = wanted))
        FROM jobs, ({_ALL_STATES}) AS states GROUP BY jobs.name"""
    return {run.job or "": run for run in runs.get_many(db, [row[0] for row in db.rows(sql) if row[0]])}
