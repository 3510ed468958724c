"""Which nodes could listen for a job's files or plugins' events, and which of them does."""

from typing import NamedTuple

from tockd.store import watches
from tockd.store.connection import Connection

WATCH = "watch"


class Post(NamedTuple):
    job_id: int
    plugin: str
    home: str
    place: str
    ledger: int
    on_duty: int


_SELECT = f"SELECT {', '.join(Post._fields)} FROM posts"


def every(db: Connection) -> list[Post]:
    return [Post(*row) for row in db.rows(_SELECT)]


def of_job(db: Connection, job_id: int, plugin: str) -> list[Post]:
    return [Post(*row) for row in db.rows(f"{_SELECT} WHERE job_id = ? AND plugin = ?", job_id, plugin)]


def save(db: Connection, post: Post) -> None:
    """One that goes on duty relieves whoever had that place."""
    if post.on_duty:
        sql = "UPDATE posts SET on_duty = 0 WHERE job_id = ? AND plugin = ? AND place = ?"
        db.execute(sql, post.job_id, post.plugin, post.place)
    sql = """INSERT INTO posts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (job_id, plugin, home)
        DO UPDATE SET place = excluded.place, ledger = excluded.ledger, on_duty = excluded.on_duty"""
    db.execute(sql, *post)


def stand_down(db: Connection, home: str) -> None:
    db.execute("UPDATE posts SET on_duty = 0 WHERE home = ? AND on_duty = 1", home)


def delete_those_of_removed_jobs(db: Connection) -> None:
    sql = "DELETE FROM posts WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE id = job_id) RETURNING ledger"
    for (ledger,) in db.rows(sql):
        watches.forget_job(db, ledger)
