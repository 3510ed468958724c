"""The line: runs that the engine has yet to start, kept apart from history.

An entry is a span of like runs. It is ready, or parked under what it awaits, where claiming never looks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tockd.model.run import Run
from tockd.store import runs
from tockd.store.connection import Connection, Row
from tockd.wire.framing import to_json

NO_QUEUE = ""
TIME = "time"
RETRY = "retry"
TIMEOUT = "timeout"  # no run to start: the alarm of a group, approval or trigger that has begun


def after_job(job_id: int) -> str:
    return f"job:{job_id}"


@dataclass(slots=True)
class Entry:
    first_id: int
    last: Run  # stands for all of the span


_HEADS = """
    WITH RECURSIVE lanes(name) AS (
        SELECT min(queue) FROM line WHERE awaits IS NULL
        UNION ALL
        SELECT (SELECT min(queue) FROM line WHERE awaits IS NULL AND queue > name) FROM lanes WHERE name IS NOT NULL
    )
    SELECT -line.priority, line.due_at, line.last_id, lanes.name, queues.paused, queues.max_running
    FROM lanes CROSS JOIN line LEFT JOIN queues ON queues.name = lanes.name
    WHERE line.last_id = (
        SELECT last_id FROM line WHERE awaits IS NULL AND queue = lanes.name
        ORDER BY priority DESC, due_at, last_id LIMIT 1
    )"""
_HEADS_OF_TREE = """
    SELECT -max(priority), min(due_at), min(last_id), queue, max(paused), max(max_running)
    FROM line LEFT JOIN queues ON name = queue WHERE root_id = ? AND coalesce(awaits, '') = '' GROUP BY queue"""
_ENTRIES = f"SELECT first_id, {runs.COLUMNS} FROM line CROSS JOIN runs WHERE runs.id = last_id"
_IN_ORDER = "ORDER BY line.priority DESC, line.due_at, last_id LIMIT ? OFFSET ?"
_READY = f"{_ENTRIES} AND awaits IS NULL AND line.queue = ? {_IN_ORDER}"
_READY_OF_TREE = f"{_ENTRIES} AND line.root_id = ? AND coalesce(awaits, '') = '' AND line.queue = ? {_IN_ORDER}"


def add(db: Connection, like: Run, first_id: int, last_id: int, due_at: int, awaits: str | None) -> None:
    root_id = like.driver_id or like.root_id or last_id
    db.execute(
        "INSERT INTO line (last_id, first_id, root_id, queue, priority, due_at, awaits) VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(
            last_id,
            first_id,
            root_id,
            NO_QUEUE if like.forced else like.queue or NO_QUEUE,
            like.priority,
            due_at,
            awaits,
        ),
    )


def heads(db: Connection, root_id: int | None) -> list[Row]:
    """For each queue with a ready run: the three sort keys of its first, then its name, pause and stored limit."""
    return db.rows(_HEADS) if root_id is None else db.rows(_HEADS_OF_TREE, root_id)


def ready(db: Connection, queue: str, root_id: int | None, limit: int, offset: int) -> list[Entry]:
    if root_id is None:
        rows = db.rows(_READY, queue, limit, offset)
    else:
        rows = db.rows(_READY_OF_TREE, root_id, queue, limit, offset)
    return [Entry(row[0], Run(*row[1:])) for row in rows]


def drop(db: Connection, last_ids: Sequence[int]) -> None:
    if len(last_ids) == 1:
        db.execute("DELETE FROM line WHERE last_id = ?", last_ids[0])
    elif last_ids:
        db.execute("DELETE FROM line WHERE last_id IN (SELECT value FROM json_each(?))", to_json(last_ids))


def shorten(db: Connection, last_id: int, first_id: int) -> None:
    db.execute("UPDATE line SET first_id = ? WHERE last_id = ?", first_id, last_id)


def holding(db: Connection, run_id: int) -> Row | None:
    """The first id, last id and `awaits` of the entry that has this run."""
    row = db.row("SELECT first_id, last_id, awaits FROM line WHERE last_id >= ? ORDER BY last_id LIMIT 1", run_id)
    return row if row and row[0] <= run_id else None


def remove(db: Connection, run_id: int) -> bool:
    """Takes one run out, splitting its span. False if it is not in line."""
    if not (entry := holding(db, run_id)):
        return False
    first_id, last_id, _ = entry
    if first_id < run_id:
        db.execute(
            """INSERT INTO line (last_id, first_id, root_id, queue, priority, due_at, awaits)
            SELECT ?, first_id, root_id, queue, priority, due_at, awaits FROM line WHERE last_id = ?""",
            *(run_id - 1, last_id),
        )
    if run_id < last_id:
        shorten(db, last_id, run_id + 1)
    else:
        drop(db, [last_id])
    return True


def bring_forward(db: Connection, run_ids: Sequence[int]) -> None:
    """To the front of their priority, newest first, so that a tree of waiting tasks is worked depth first."""
    reached = 0
    for run_id in sorted(run_ids):
        if run_id > reached and (entry := holding(db, run_id)):
            reached = entry[1]
            db.execute("UPDATE line SET due_at = -last_id WHERE last_id = ? AND awaits IS NULL", reached)


def park(db: Connection, last: Run, awaits: str) -> None:
    db.execute("UPDATE line SET awaits = ?, due_at = ? WHERE last_id = ?", awaits, last.due_at, last.id)


def wake(db: Connection, awaits: str, due_by: int, limit: int) -> int:
    return db.execute(
        """UPDATE line SET awaits = NULL WHERE last_id IN (
            SELECT last_id FROM line WHERE awaits = ? AND due_at <= ? ORDER BY due_at, last_id LIMIT ?)""",
        *(awaits, due_by, limit),
    )


def timed_out_groups(db: Connection, now: int, limit: int) -> list[int]:
    sql = "SELECT last_id FROM line WHERE awaits = 'timeout' AND due_at <= ? ORDER BY due_at LIMIT ?"
    return [row[0] for row in db.rows(sql, now, limit)]


def next_due(db: Connection) -> int | None:
    dues = db.rows(
        """SELECT (SELECT min(due_at) FROM line WHERE awaits = 'time'),
            (SELECT min(due_at) FROM line WHERE awaits = 'retry'),
            (SELECT min(due_at) FROM line WHERE awaits = 'timeout')"""
    )[0]
    return min((due for due in dues if due is not None), default=None)


def anything_in_hand(db: Connection, now: int) -> bool:
    """Whether a run is with a worker, between attempts, or due in a queue that is not paused."""
    if db.value(
        """SELECT 1 WHERE EXISTS (SELECT 1 FROM claims) OR EXISTS (SELECT 1 FROM line WHERE awaits = 'retry')
        OR EXISTS (SELECT 1 FROM line WHERE awaits = 'time' AND due_at <= ?)""",
        now,
    ):
        return True
    return any(not paused for *_, paused, _ in heads(db, None))
