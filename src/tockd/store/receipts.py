"""Replies to recent requests, so that a client can send one again when it does not know whether it arrived."""

from tockd.store.connection import Connection


def find(db: Connection, receipt: str) -> str | None:
    reply: str | None = db.value("SELECT reply FROM receipts WHERE id = ?", receipt)
    return reply


def add(db: Connection, receipt: str, reply: str) -> None:
    """Fails if the same request is being done at this moment elsewhere, which undoes this doing of it."""
    db.send("INSERT INTO receipts VALUES (?, ?)", receipt, reply)


def delete(db: Connection, receipt: str) -> None:
    db.send("DELETE FROM receipts WHERE id = ?", receipt)


def delete_before(db: Connection, instant: int, limit: int) -> int:
    sql = "DELETE FROM receipts WHERE id IN (SELECT id FROM receipts WHERE id < ? ORDER BY id LIMIT ?)"
    return db.execute(sql, f"{instant:016x}", limit)
