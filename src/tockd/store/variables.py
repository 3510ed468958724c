"""Variables, the log of their changes, and locks."""

import json

from tockd.model.variables import Value
from tockd.store.connection import Connection, Row
from tockd.wire.framing import to_json


def get(db: Connection, name: str) -> Value | None:
    value: Value | None = json.loads(db.value("SELECT value FROM variables WHERE name = ?", name) or "null")
    return value


def put(db: Connection, name: str, value: Value | None, by: str, at: int, run_id: int | None) -> None:
    """None removes it. Its log stays."""
    if value is None:
        db.execute("DELETE FROM variables WHERE name = ?", name)
    else:
        db.execute(
            """INSERT INTO variables (name, value, owner, changed_by, changed_at) VALUES (?1, ?2, ?3, ?3, ?4)
            ON CONFLICT (name) DO UPDATE SET value = ?2, changed_by = ?3, changed_at = ?4""",
            *(name, to_json(value), by, at),
        )
    db.execute(
        """INSERT INTO variable_changes VALUES
        (?1, (SELECT coalesce(max(number), 0) + 1 FROM variable_changes WHERE name = ?1), ?2, ?3, ?4, ?5)""",
        *(name, to_json(value), by, at, run_id),
    )


def describe(db: Connection, name: str, description: str) -> None:
    db.execute("UPDATE variables SET description = ? WHERE name = ?", description, name)


def every(db: Connection) -> list[Row]:
    """Rows of name, value as JSON, description, who changed it and when."""
    return db.rows("SELECT name, value, description, changed_by, changed_at FROM variables ORDER BY name")


def one(db: Connection, name: str) -> Row | None:
    return db.row("SELECT name, value, description, changed_by, changed_at FROM variables WHERE name = ?", name)


def changes(db: Connection, name: str | None, limit: int) -> list[Row]:
    """Newest first: name, value as JSON, who, when, and the run if one did it."""
    select = "SELECT name, value, changed_by, changed_at, run_id FROM variable_changes"
    if name is None:
        return db.rows(f"{select} ORDER BY changed_at DESC, number DESC LIMIT ?", limit)
    return db.rows(f"{select} WHERE name = ? ORDER BY number DESC LIMIT ?", name, limit)


def delete_changes_before(db: Connection, instant: int, limit: int) -> int:
    oldest = "SELECT changed_at FROM variable_changes WHERE changed_at < ? ORDER BY changed_at LIMIT ?"
    instants = db.rows(oldest, instant, limit)
    return db.execute("DELETE FROM variable_changes WHERE changed_at <= ?", instants[-1][0]) if instants else 0


def lock_holder(db: Connection, name: str) -> int | None:
    holder: int | None = db.value("SELECT run_id FROM locks WHERE name = ?", name)
    return holder


def take_lock(db: Connection, name: str, run_id: int) -> None:
    """The table's key is what keeps a lock from being held twice."""
    db.execute("INSERT INTO locks VALUES (?, ?)", name, run_id)


def free_lock(db: Connection, name: str, run_id: int) -> None:
    db.execute("DELETE FROM locks WHERE name = ? AND run_id = ?", name, run_id)
