"""Scheduled runs that were made in time, but have had to wait: `allowance` drops them, and `shift` counts from them."""

from tockd.engine.ending import finish
from tockd.engine.timetables import timetable_of
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import leave_line
from tockd.model.definition import Definition
from tockd.model.identity import SCHEDULER
from tockd.model.outcome import Verdict
from tockd.model.run import Lot, Run
from tockd.model.schedule import Schedule
from tockd.model.states import SKIPPED, WAITING
from tockd.store import jobs, runs
from tockd.store.jobs import StoredJob
from tockd.timing.instants import SECOND

TOO_LATE = Verdict(SKIPPED, "missed", error="it could not start within its schedule's allowance")
_DEFAULT_ALLOWANCE = 60


def allowance_of(schedule: Schedule) -> int:
    """An instant that is found later than this counts as missed."""
    return round((schedule.allowance or _DEFAULT_ALLOWANCE) * SECOND)


def is_overdue(tx: Transaction, run: Run, definition: Definition) -> bool:
    if not any(schedule.allowance for schedule in definition.job.schedule):
        return False
    schedule = _schedule_behind(tx, run, definition)
    return bool(schedule and schedule.allowance and tx.now - run.due_at > allowance_of(schedule))


def drop_overdue(tx: Transaction, job: StoredJob) -> None:
    """A run that will never start must not be in the way of the next."""
    for run in runs.get_many(tx.db, runs.under_way_for_job(tx.db, job.id, tx.now)):
        if run.state == WAITING and is_overdue(tx, run, tx.definition(run.definition)) and leave_line(tx, run):
            finish(tx, Lot.of(run), TOO_LATE)


def shift_if_late(tx: Transaction, run: Run, definition: Definition) -> None:
    waited = tx.now - max(run.due_at, run.created_at)
    if waited <= _DEFAULT_ALLOWANCE * SECOND or all(one.missed != "shift" for one in definition.job.schedule):
        return
    schedule, job = _schedule_behind(tx, run, definition), jobs.with_id(tx.db, run.job_id or 0)
    if schedule and schedule.missed == "shift" and job and job.definition == run.definition:
        job.shifted_to = tx.now - tx.now % SECOND
        coming = None if job.paused else timetable_of(tx, definition, job.shifted_to).after(tx.now)
        job.next_at = coming[0] if coming else None
        jobs.save_instants(tx.db, job)
        tx.timers_changed = True


def _schedule_behind(tx: Transaction, run: Run, definition: Definition) -> Schedule | None:
    """None for a run that has begun, or that a person has asked for, as by a backfill."""
    if not run.scheduled_at or run.parent_id or run.attempt or run.changed_by or run.created_by != SCHEDULER.name:
        return None
    if len(definition.job.schedule) == 1:
        return definition.job.schedule[0]
    job = jobs.with_id(tx.db, run.job_id or 0)
    found = timetable_of(tx, definition, job.shifted_to if job else None).after(run.scheduled_at - 1)
    return found[1] if found else None
