"""Duty: raises `late` for each date whose run has not succeeded by the job's deadline. It kills nothing."""

import datetime

from tockd.engine.timetables import timetable_of, zone_of
from tockd.engine.transaction import Happening, Transaction
from tockd.model.definition import Definition
from tockd.model.timetable import Timetable
from tockd.store import job_dates, jobs
from tockd.store.jobs import StoredJob
from tockd.wire.errors import Invalid

_MOST_IN_TURN = 200


def check_deadlines(tx: Transaction) -> None:
    for job in jobs.past_deadline(tx.db, tx.now, _MOST_IN_TURN):
        definition, date = tx.definition(job.definition), job.deadline_date or ""
        timetable, day = _timetable(tx, job, definition), job_dates.get(tx.db, job.name, date)
        in_time = day.succeeded_at is not None and day.succeeded_at <= (job.deadline_at or 0)
        if not in_time and not day.late_at and is_expected(tx, definition, timetable, date):
            job_dates.note(tx.db, job.name, date, "late_at", tx.now)
            tx.record("job.late", job=job.name, date=date)
            tx.happenings.append(Happening("late", job.definition, job.name, date))
        _aim_at(job, definition, timetable, _day_after(date))
        jobs.save_instants(tx.db, job)
    tx.timers_changed = True


def plan_deadline(tx: Transaction, job: StoredJob, definition: Definition, timetable: Timetable) -> None:
    """From the first date whose deadline can still be met."""
    date = _day_after(timetable.date_of(tx.now), days=-1)
    while _aim_at(job, definition, timetable, date) and (job.deadline_at or 0) <= tx.now:
        date = _day_after(date)
    while job.deadline_at and definition.job.schedule and date <= timetable.date_of(tx.now):
        coming = timetable.after(max(tx.now, timetable.start_of(date) - 1))
        has_a_run = coming and timetable.date_of(coming[0]) == date
        if has_a_run or (job.last_at and timetable.date_of(job.last_at) >= date):
            break
        _aim_at(job, definition, timetable, date := _day_after(date))


def deadline_on(definition: Definition, timetable: Timetable, date: str) -> int | None:
    """A deadline that is no later in the day than the date's first instant is the next morning's."""
    if (time_of_day := definition.job.deadline) is None:
        return None
    instant, first = timetable.time_on(date, time_of_day), next(timetable.instants_on(date), None)
    return timetable.time_on(_day_after(date), time_of_day) if first and instant <= first else instant


def is_expected(tx: Transaction, definition: Definition, timetable: Timetable, date: str) -> bool:
    """Whether the job should run for that date: its schedule says so, or its calendar and the jobs that it follows."""
    to_ask, seen = [(definition, timetable)], set[str]()
    while to_ask:
        definition, timetable = to_ask.pop()
        if definition.job.schedule:
            if next(timetable.instants_on(date), None) is None:
                return False
        elif timetable.calendar and not timetable.calendar.is_open(datetime.date.fromisoformat(date)):
            return False
        else:
            for name in set(definition.job.after) - seen:
                seen.add(name)
                if leader := jobs.find(tx.db, name):
                    theirs = tx.definition(leader.definition)
                    to_ask.append((theirs, _timetable(tx, leader, theirs)))
    return True


def _timetable(tx: Transaction, job: StoredJob, definition: Definition) -> Timetable:
    try:
        return timetable_of(tx, definition, job.shifted_to)
    except Invalid:  # its calendar is gone, and an alert on a holiday is better than none on a working day
        given = definition.job
        return Timetable(given.schedule, zone_of(tx, definition), None, given.day_starts, job.shifted_to)


def _aim_at(job: StoredJob, definition: Definition, timetable: Timetable, date: str) -> bool:
    job.deadline_at, job.deadline_date = deadline_on(definition, timetable, date), date
    return job.deadline_at is not None


def _day_after(date: str, days: int = 1) -> str:
    return (datetime.date.fromisoformat(date) + datetime.timedelta(days)).isoformat()
