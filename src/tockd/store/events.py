"""The ordered log of changes."""

from tockd.store.connection import Connection, Row


def append(db: Connection, at: int, changes: str) -> None:
    """Only with the turn's lock, which is what gives events one order and no gaps."""
    if not db.appends_take_the_lock:
        number_the_rest(db)  # a submit that this transaction has seen must come before it
    db.send("INSERT INTO events VALUES ((SELECT coalesce(max(seq), 0) + 1 FROM events), ?, ?)", at, changes)


def append_unnumbered(db: Connection, at: int, changes: str) -> None:
    """They are numbered in the order of their writing, which comes after that of all that their transaction saw."""
    sql = "INSERT INTO unnumbered_events VALUES (?, ?, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)"
    db.send(sql, at, changes)


def number_the_rest(db: Connection) -> None:
    """Needed only on PostgreSQL, where a submit takes no lock."""
    db.send(
        """WITH moved AS (DELETE FROM unnumbered_events RETURNING at, changes, place)
        INSERT INTO events
        SELECT (SELECT coalesce(max(seq), 0) FROM events) + row_number() OVER (ORDER BY place), at, changes
        FROM moved"""
    )


def after(db: Connection, seq: int, limit: int) -> list[Row]:
    return db.rows("SELECT seq, at, changes FROM events WHERE seq > ? ORDER BY seq LIMIT ?", seq, limit)


def first_seq(db: Connection) -> int:
    seq: int = db.value("SELECT coalesce(min(seq), 0) FROM events")
    return seq


def last_seq(db: Connection) -> int:
    seq: int = db.value("SELECT coalesce(max(seq), 0) FROM events")
    return seq


def delete_before(db: Connection, instant: int, limit: int) -> int:
    """The newest row always stays, so that numbers are never used again."""
    first = db.row("SELECT seq, at FROM events ORDER BY seq LIMIT 1")
    if not first or first[1] >= instant:
        return 0
    end = min(first[0] + limit, last_seq(db))
    end = db.value("SELECT min(seq) FROM events WHERE seq < ? AND at >= ?", end, instant) or end
    return db.execute("DELETE FROM events WHERE seq < ?", end)
