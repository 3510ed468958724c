"""Stored jobs and top-level runs as one listing, by the numbers that they draw from one sequence."""

from collections.abc import Sequence
from typing import Any

from tockd.model.identity import Identity
from tockd.store import sharing
from tockd.store.connection import Connection, Row
from tockd.wire.framing import to_json

_OUTCOME = "started_at, ended_at, exit_code, signal"
_ALIKE = "id, name, meta, owner, owner_group, mode, revision, created_at"
COLUMNS = tuple(f"{_ALIKE}, is_job, run, state, priority, due_at, {_OUTCOME}".split(", "))

_IDS = "id IN (SELECT value FROM json_each(?))"
_UNFINISHED = "FROM runs WHERE job_id = jobs.id AND ended_at IS NULL AND state <> 'held'"
_LATEST = " UNION ALL ".join(
    f"SELECT max(id) AS id FROM runs WHERE job_id IS NOT NULL AND job = jobs.name AND state = '{state}'"
    for state in ("succeeded", "failed", "aborted")
)
# A job that began as one run shares its number with that run, which is its last until it has another.
_JOBS = f"""SELECT {_ALIKE}, paused, failures,
    coalesce((SELECT min(due_at) {_UNFINISHED} AND attempt = 0), next_at),
    coalesce((SELECT min(id) {_UNFINISHED} AND attempt > 0), (SELECT max(id) FROM ({_LATEST}) AS latest), id)
    FROM jobs"""
_RUNS = f"SELECT {_ALIKE}, 0, id, state, priority, due_at, {_OUTCOME} FROM runs"


def with_ids(db: Connection, ids: Sequence[int], caller: Identity) -> list[Row]:
    allowed, values = sharing.allowed(caller)
    jobs = _of_jobs(db, f"{_IDS}{allowed}", to_json(ids), *values)
    rest = sorted(set(ids) - {row[0] for row in jobs})
    return sorted(jobs + db.rows(f"{_RUNS} WHERE {_IDS} AND parent_id IS NULL{allowed}", to_json(rest), *values))


def in_queue(db: Connection, queue: str, after: int, limit: int, caller: Identity) -> list[Row]:
    allowed, values = sharing.allowed(caller)
    page = f"meta IS NOT NULL AND queue = ? AND id > ? AND id <= ?{allowed} ORDER BY id LIMIT ?"
    runs = db.rows(f"{_RUNS} WHERE job_id IS NULL AND {page}", queue, after, 2**62, *values, limit)
    jobs = _of_jobs(db, page, queue, after, runs[-1][0] if len(runs) == limit else 2**62, *values, limit)
    return sorted(runs + jobs)[:limit]


def _of_jobs(db: Connection, where: str, *values: Any) -> list[Row]:
    if not (jobs := db.rows(f"{_JOBS} WHERE {where}", *values)):
        return []
    sql = f"SELECT id, state, {_OUTCOME} FROM runs WHERE {_IDS}"
    latest = {row[0]: row for row in db.rows(sql, to_json([job[-1] for job in jobs]))}
    rows = []
    for *alike, paused, failures, due_at, run_id in jobs:
        run_id, state, *outcome = latest.get(run_id, (None,) * 6)
        if state != "running" and not (paused and failures > 0 and state in ("failed", "aborted")):
            state = "held" if paused else "waiting"
        rows.append((*alike, 1, run_id, state, None, due_at, *outcome))
    return rows


def unfinished_runs(db: Connection, job: str, job_id: int) -> list[int]:
    sql = """SELECT id FROM runs WHERE job_id IS NOT NULL AND job = ? AND state IN ('running', 'waiting', 'held')
        AND job_id + 0 = ?"""
    return sorted(row[0] for row in db.rows(sql, job, job_id))


def last_instant(db: Connection, job_id: int) -> int | None:
    sql = "SELECT max(scheduled_at) FROM runs WHERE job_id = ? AND scheduled_at IS NOT NULL AND rerun_of IS NULL"
    found: int | None = db.value(sql, job_id)
    return found
