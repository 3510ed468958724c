"""Which finished runs come up for pruning when."""

import json
from collections.abc import Sequence

from tockd.store.connection import Connection
from tockd.wire.framing import to_json
from tockd.wire.spans import from_spans, to_spans


def add(db: Connection, rule: str, since: int, ids: Sequence[int], ended_by: int) -> None:
    sql = "INSERT INTO expiries VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    db.send(sql, rule, since, ids[-1], to_json(to_spans(ids)), ended_by)


def take_oldest(db: Connection, rule: str, latest: int) -> tuple[list[int], int] | None:
    """The ids, and when they had all ended."""
    sql = "SELECT since, last_id, spans, ended_by FROM expiries WHERE rule = ? AND since <= ? ORDER BY since LIMIT 1"
    if not (row := db.row(sql, rule, latest)):
        return None
    since, last_id, spans, ended_by = row
    db.send("DELETE FROM expiries WHERE rule = ? AND since = ? AND last_id = ?", rule, since, last_id)
    return from_spans(json.loads(spans)), ended_by
