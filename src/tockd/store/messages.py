"""What the runs of a job with `consume` have in hand."""

from tockd.store.connection import Connection


def in_hand_of(db: Connection, job: str) -> int:
    sql = """SELECT count(*) FROM runs AS run WHERE job = ? AND triggered_by IS NOT NULL AND ended_at IS NULL
        AND (SELECT kind FROM runs WHERE id = run.triggered_by) = 'message'"""
    total: int = db.value(sql, job)
    return total
