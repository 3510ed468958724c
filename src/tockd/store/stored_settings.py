"""Settings that commands have made, for the whole site."""

import json
from typing import Any

from tockd.store.connection import Connection
from tockd.wire.framing import to_json


def revision(db: Connection) -> int:
    return int(db.value("SELECT coalesce(max(revision), 0) FROM stored_settings"))


def section(db: Connection, name: str) -> dict[str, Any]:
    rows = db.rows(
        "SELECT name, value FROM stored_settings WHERE section = ? AND value IS NOT NULL ORDER BY name", name
    )
    return {key: json.loads(value) for key, value in rows}


def save(db: Connection, section_name: str, name: str, value: Any) -> None:
    """None removes it."""
    db.execute(
        """INSERT INTO stored_settings VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (section, name) DO UPDATE SET value = ?3, revision = ?4""",
        *(section_name, name, None if value is None else to_json(value), revision(db) + 1),
    )
