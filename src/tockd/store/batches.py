"""Batches, and their record of their members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Final, Literal, NamedTuple

from tockd.model.identity import Identity
from tockd.model.states import WAITING, State
from tockd.store import sharing
from tockd.store.connection import Connection
from tockd.wire.framing import to_json

BatchState = Literal["draft", "open", "closed", "flushing", "ended"]

DRAFT: Final = "draft"  # a client is still sending its members, and none may start
OPEN: Final = "open"
CLOSED: Final = "closed"
FLUSHING: Final = "flushing"
ENDED: Final = "ended"
_PAGE = 2000


@dataclass(slots=True)
class Batch:
    id: int
    name: str
    state: BatchState
    owner: str
    created_at: int
    size: int = 0
    round: int = 1
    owner_group: str | None = None
    mode: int | None = None
    job: str | None = None
    series: str | None = None
    capacity: int | None = None
    parallel: int | None = None
    closes_at: int | None = None
    flush: str | None = None
    flush_id: int | None = None
    report_to: str | None = None
    report_from: str | None = None
    report_priority: int | None = None
    report_id: int | None = None
    notes: str | None = None
    counts: str | None = None
    ended_at: int | None = None


class Member(NamedTuple):
    id: int
    state: State
    key: str | None
    notes: str | None
    rerun_id: int | None


_FIELDS = [field.name for field in fields(Batch)]
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM batches"
_SAVE = f"""INSERT INTO batches ({", ".join(_FIELDS)}) VALUES ({", ".join("?" * len(_FIELDS))})
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _FIELDS[1:])}"""
_MEMBERS = f"SELECT {', '.join(Member._fields)} FROM batch_members WHERE batch_id = ?"


def save(db: Connection, batch: Batch) -> None:
    db.send(_SAVE, *attrgetter(*_FIELDS)(batch))


def find(db: Connection, batch_id: int) -> Batch | None:
    return next(iter(_where(db, "id = ?", batch_id)), None)


def open_in(db: Connection, series: str) -> Batch | None:
    return next(iter(_where(db, "series = ? AND state = 'open'", series)), None)


def first_unfinished(db: Connection, series: str, limit: int) -> list[int]:
    sql = "SELECT id FROM batches WHERE series = ? AND ended_at IS NULL ORDER BY id LIMIT ?"
    return [row[0] for row in db.rows(sql, series, limit)]


def yet_to_report_to(db: Connection, job: str) -> int | None:
    found: int | None = db.value("SELECT id FROM batches WHERE ended_at IS NULL AND report_to = ? LIMIT 1", job)
    return found


def batch_of(db: Connection, run_id: int) -> int | None:
    found: int | None = db.value("SELECT batch_id FROM runs WHERE id = ?", run_id)
    return found


def move_run(db: Connection, run_id: int, batch_id: int | None) -> None:
    db.send("UPDATE runs SET batch_id = ? WHERE id = ?", batch_id, run_id)


def due_to_close(db: Connection, now: int, limit: int) -> list[Batch]:
    return _where(db, "closes_at <= ? ORDER BY closes_at LIMIT ?", now, limit)


def newest(db: Connection, job: str | None, before: int, limit: int, caller: Identity) -> list[Batch]:
    allowed, values = sharing.allowed(caller)
    if job:
        return _where(db, f"job = ? AND id < ?{allowed} ORDER BY id DESC LIMIT ?", job, before, *values, limit)
    return _where(db, f"id < ?{allowed} ORDER BY id DESC LIMIT ?", before, *values, limit)


def delete(db: Connection, batch_id: int) -> None:
    db.send("DELETE FROM batches WHERE id = ?", batch_id)


def _where(db: Connection, condition: str, *params: object) -> list[Batch]:
    return [Batch(*row) for row in db.rows(f"{_SELECT} WHERE {condition}", *params)]


def add_members(db: Connection, batch_id: int, ids: Sequence[int], key: str | None) -> None:
    shared = {"batch_id": batch_id, "state": WAITING} | ({"key": key} if key else {})
    db.insert_many("batch_members", shared, {"id": ids})


def set_members(db: Connection, batch_id: int, ids: Sequence[int], state: State, notes: str | None) -> None:
    sql = "UPDATE batch_members SET state = ?, notes = ? WHERE batch_id = ? AND id IN (SELECT value FROM json_each(?))"
    db.send(sql, state, notes, batch_id, to_json(ids))


def link_rerun(db: Connection, batch_id: int, old: Member, new_batch_id: int, rerun_id: int) -> None:
    """The new member goes by the old one's key, which its run cannot share."""
    db.send("UPDATE batch_members SET rerun_id = ? WHERE batch_id = ? AND id = ?", rerun_id, batch_id, old.id)
    db.send("UPDATE batch_members SET key = ? WHERE batch_id = ? AND id = ?", old.key, new_batch_id, rerun_id)


def member(db: Connection, batch_id: int, member_id: int) -> Member | None:
    row = db.row(f"{_MEMBERS} AND id = ?", batch_id, member_id)
    return Member(*row) if row else None


def members(db: Connection, batch_id: int, state: State | None, after: int, limit: int) -> list[Member]:
    if state:  # in two parts, or SQLite would walk all the batch's members to find those in this state
        chosen = "SELECT id FROM batch_members WHERE batch_id = ? AND state = ? AND id > ? ORDER BY state, id LIMIT ?"
        rows = sorted(db.rows(f"{_MEMBERS} AND id IN ({chosen})", batch_id, batch_id, state, after, limit))
    else:
        rows = db.rows(f"{_MEMBERS} AND id > ? ORDER BY id LIMIT ?", batch_id, after, limit)
    return [Member(*row) for row in rows]


def pages_of_members(db: Connection, batch_id: int, state: State | None = None) -> Iterator[list[Member]]:
    after = 0
    while page := members(db, batch_id, state, after, _PAGE):
        yield page
        after = page[-1].id


def count_members(db: Connection, batch_id: int) -> dict[State, int]:
    return dict(db.rows("SELECT state, count(*) FROM batch_members WHERE batch_id = ? GROUP BY state", batch_id))


def delete_members(db: Connection, batch_id: int, limit: int) -> list[int]:
    ids = [one.id for one in members(db, batch_id, None, 0, limit)]
    if ids:
        db.send("DELETE FROM batch_members WHERE batch_id = ? AND id <= ?", batch_id, ids[-1])
    return ids
