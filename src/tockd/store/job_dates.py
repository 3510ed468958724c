"""What each job has done for each business date, and which jobs follow which. It outlives the runs."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tockd.store.connection import Connection


class Day(NamedTuple):
    succeeded_at: int | None = None
    fired_at: int | None = None  # a job with `after` has had its run for the date
    late_at: int | None = None


def get(db: Connection, job: str, date: str) -> Day:
    sql = "SELECT succeeded_at, fired_at, late_at FROM job_dates WHERE job = ? AND date = ?"
    return Day(*db.row(sql, job, date) or ())


def note(db: Connection, job: str, date: str, what: Literal["succeeded_at", "fired_at", "late_at"], at: int) -> None:
    """The first time stays."""
    db.send(
        f"""INSERT INTO job_dates (job, date, {what}) VALUES (?1, ?2, ?3)
        ON CONFLICT (job, date) DO UPDATE SET {what} = ?3 WHERE job_dates.{what} IS NULL""",
        *(job, date, at),
    )


def set_leaders(db: Connection, follower: str, leaders: Iterable[str]) -> None:
    db.send("DELETE FROM job_followers WHERE follower = ?", follower)
    for leader in set(leaders):
        db.send("INSERT INTO job_followers VALUES (?, ?)", leader, follower)


def followers(db: Connection, leader: str) -> list[str]:
    return [row[0] for row in db.rows("SELECT follower FROM job_followers WHERE leader = ? ORDER BY follower", leader)]
