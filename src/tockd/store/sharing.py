"""Owners, groups and modes: reading them, changing them, and the rule as SQL."""

from collections.abc import Sequence
from typing import Any

from tockd.model import site_variables
from tockd.model.identity import Identity
from tockd.model.modes import PRIVATE, Right, Sharing
from tockd.store.connection import Connection
from tockd.wire.framing import to_json

_IDS = "IN (SELECT value FROM json_each(?))"


def denied(caller: Identity, right: Right = Right.READ) -> tuple[str, list[Any]]:
    """True where `modes.allows` is not, for one who is no admin and a right up to OPERATE. It is null for no mode."""
    sql, groups = f"mode < {right * len(Right)} AND owner <> ?", sorted(caller.groups)
    if groups:
        marks = ", ".join("?" * len(groups))
        sql += f" AND (mode % {len(Right)} < {right:d} OR coalesce(owner_group, '') NOT IN ({marks}))"
    return sql, [caller.name, *groups]


def allowed(caller: Identity | None, right: Right = Right.READ) -> tuple[str, list[Any]]:
    """A term to add to a WHERE, with its values."""
    if caller is None or caller.is_admin:
        return "", []
    sql, values = denied(caller, right)
    return f" AND ({sql}) IS NOT TRUE", values


def of_runs(db: Connection, ids: Sequence[int]) -> dict[int, Sharing]:
    """A step has its whole run's."""
    sql = f"""SELECT one.id, whole.owner, whole.owner_group, whole.mode FROM runs AS one CROSS JOIN runs AS whole
        WHERE whole.id = coalesce(one.root_id, one.id) AND one.id {_IDS}"""
    return {row[0]: Sharing(*row[1:]) for row in db.rows(sql, to_json(ids))}


def hidden_between(db: Connection, caller: Identity, first_id: int, last_id: int) -> list[int]:
    sql, values = denied(caller)
    return [
        row[0] for row in db.rows(f"SELECT id FROM runs WHERE id BETWEEN ? AND ? AND {sql}", first_id, last_id, *values)
    ]


def of_variable(db: Connection, name: str) -> Sharing | None:
    if name in site_variables.DESCRIPTIONS:
        return site_variables.SHARING
    row = db.row("SELECT owner, owner_group, mode FROM variables WHERE name = ?", name)
    return Sharing(*row) if row else None


def of_secret(db: Connection, name: str) -> Sharing:
    """Until it is shared it is the admins' alone."""
    row = db.row("SELECT owner, owner_group, mode FROM sharings WHERE kind = 'secret' AND name = ?", name)
    return Sharing(*row) if row else Sharing("", None, PRIVATE)


def set_on_secret(db: Connection, name: str, new: Sharing | None) -> None:
    db.execute("DELETE FROM sharings WHERE kind = 'secret' AND name = ?", name)
    if new:
        db.execute("INSERT INTO sharings VALUES ('secret', ?, ?, ?, ?, 0)", name, *new)


def set_on_variable(db: Connection, name: str, new: Sharing) -> None:
    db.execute("UPDATE variables SET owner = ?, owner_group = ?, mode = ? WHERE name = ?", *new, name)


def set_on_run(db: Connection, run_id: int, new: Sharing) -> None:
    db.execute("UPDATE runs SET owner_group = ?, mode = ? WHERE id = ?", new.owner_group, new.mode, run_id)


def set_on_work_of_job(db: Connection, name: str, job_id: int, new: Sharing) -> None:
    """Each keeps its owner, whose commands it holds."""
    change = "SET owner_group = ?1, mode = ?2 WHERE job = ?3"
    db.execute(f"UPDATE runs {change} AND job_id IS NOT NULL AND job_id + 0 = ?4", *new[1:], name, job_id)
    db.execute(f"UPDATE batches {change} AND id > ?4", *new[1:], name, job_id)


def note_removal(db: Connection, kind: str, name: str, last: Sharing, now: int) -> None:
    """Of one owner's things that have had this name, the strictest mode holds for all."""
    if last.mode is not None and last.mode < len(Right):
        db.execute(
            """INSERT INTO sharings VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (kind, name, owner) DO UPDATE
            SET until = ?6, mode = CASE WHEN sharings.mode = ?5 AND sharings.owner_group = ?4 THEN ?5 ELSE 0 END""",
            *(kind, name, *last, now),
        )


def hidden_until(db: Connection, caller: Identity, kind: str, name: str) -> int:
    """The end of the history under this name that the caller may not see."""
    sql, values = denied(caller)
    table = {"job": "jobs", "variable": "variables"}[kind]
    if db.value(f"SELECT 1 FROM {table} WHERE name = ? AND {sql}", name, *values):
        return 2**62
    return db.value(f"SELECT max(until) FROM sharings WHERE kind = ? AND name = ? AND {sql}", kind, name, *values) or 0
