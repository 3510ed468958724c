"""Pages of jobs, variables, waiters and events, each at a cost that does not grow with the history."""

import re
from typing import Literal

from tockd.model.identity import Identity
from tockd.model.site_variables import DESCRIPTIONS
from tockd.store import sharing
from tockd.store.connection import Connection, Row
from tockd.wire.framing import to_json

JOB_KINDS = {"paused": " AND paused = 1", "failing": " AND failures > 0", "scheduled": " AND next_at IS NOT NULL"}


def names(
    db: Connection,
    table: Literal["jobs", "variables"],
    caller: Identity,
    part: str | None,
    offset: int,
    limit: int,
    more: str = "",
) -> tuple[list[str], int]:
    """A page of the names that hold `part`, and how many there are in all."""
    allowed, values = sharing.allowed(caller)
    where = f"FROM {table} WHERE TRUE{allowed}{more}"
    if table == "variables":
        where += f" AND name NOT IN ({', '.join('?' * len(DESCRIPTIONS))})"
        values += DESCRIPTIONS
    if part:
        where += " AND lower(name) LIKE lower(?) ESCAPE '!'"
        values.append("%" + re.sub("[!%_]", r"!\g<0>", part) + "%")
    page = db.rows(f"SELECT name {where} ORDER BY name LIMIT ? OFFSET ?", *values, limit, offset)
    return [row[0] for row in page], db.value(f"SELECT count(*) {where}", *values)


def outcomes(db: Connection, ids: list[int]) -> list[Row]:
    sql = "SELECT id, state, started_at, due_at FROM runs WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
    return db.rows(sql, to_json(ids))


def definition_of_version(db: Connection, job_id: int, version: int) -> Row | None:
    sql = "SELECT definition, created_by, created_at FROM job_versions WHERE job_id = ? AND version = ?"
    return db.row(sql, job_id, version)


def definitions_with_calendar(db: Connection, caller: Identity) -> list[str]:
    """Of the stored jobs', those that may name one."""
    allowed, values = sharing.allowed(caller)
    sql = f"SELECT digest FROM jobs JOIN definitions ON digest = definition WHERE body LIKE ?{allowed}"
    return [row[0] for row in db.rows(sql, '%"calendar"%', *values)]


def parked(db: Connection, prefix: str, limit: int) -> list[Row]:
    """The first id, last id and condition of the line's entries whose condition begins so."""
    sql = "SELECT first_id, last_id, blocker FROM line WHERE awaits = 'condition' AND blocker > ? AND blocker < ?"
    return db.rows(f"{sql} LIMIT ?", prefix, prefix + "\x7f", limit)


def events_down_from(db: Connection, seq: int, limit: int) -> list[Row]:
    return db.rows("SELECT seq, at, changes FROM events WHERE seq <= ? ORDER BY seq DESC LIMIT ?", seq, limit)
