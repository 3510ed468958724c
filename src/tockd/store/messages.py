"""What the runs of a job with `consume` have in hand, and ids that are kept for messages to come."""

from tockd.store import request_keys
from tockd.store.connection import Connection
from tockd.timing.instants import SECOND

_RESERVATION_LIFETIME = 25 * 3600 * SECOND


def in_hand_of(db: Connection, job: str) -> int:
    sql = """SELECT count(*) FROM runs AS run WHERE job = ? AND triggered_by IS NOT NULL AND ended_at IS NULL
        AND (SELECT kind FROM runs WHERE id = run.triggered_by) = 'message'"""
    total: int = db.value(sql, job)
    return total


def reserve_id(db: Connection, user: str, now: int) -> int:
    (message_id,) = db.new_ids(1)
    request_keys.add(db, _reservation(message_id, user), str(now), now, _RESERVATION_LIFETIME)
    return message_id


def use_reserved_id(db: Connection, message_id: int, user: str) -> int | None:
    """When it was reserved, if it was and is still unused."""
    used = db.rows("DELETE FROM request_keys WHERE id = ? RETURNING reply", _reservation(message_id, user))
    return int(used[0][0]) if used else None


def _reservation(message_id: int, user: str) -> str:
    return f"message\t{message_id}\t{user}"
