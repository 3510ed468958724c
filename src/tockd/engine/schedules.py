"""Duty: makes the runs of jobs whose instant has come, and puts every dropped instant on record."""

import contextlib

from tockd.engine.creating import create, draft, mark_skipped
from tockd.engine.deadlines import plan_deadline
from tockd.engine.lateness import allowance_of, drop_overdue
from tockd.engine.stopping import stop
from tockd.engine.timetables import business_date, timetable_of
from tockd.engine.transaction import Happening, Transaction
from tockd.model.definition import Definition
from tockd.model.modes import Sharing
from tockd.model.run import Run
from tockd.model.schedule import Schedule
from tockd.model.states import CANCELLED
from tockd.model.timetable import Timetable, jitter_for
from tockd.store import job_dates, jobs, runs
from tockd.store.jobs import StoredJob
from tockd.timing.instants import SECOND, to_rfc3339
from tockd.wire.errors import Invalid

_MOST_JOBS_IN_TURN = 200
_MOST_INSTANTS_IN_TURN = 1000
_RETRY_UNREADABLE_AFTER = 3600 * SECOND


def fire_schedules(tx: Transaction) -> None:
    budget = _MOST_INSTANTS_IN_TURN
    for job in jobs.due(tx.db, tx.now, _MOST_JOBS_IN_TURN):
        budget -= catch_up(tx, job)
        jobs.save_instants(tx.db, job)
        if budget <= 0:
            break
    tx.timers_changed = True


def plan_next(tx: Transaction, job: StoredJob, definition: Definition) -> None:
    """From now on: nothing is made up for the time before a schedule was stored or unpaused."""
    timetable = timetable_of(tx, definition, job.shifted_to)
    if job.next_at is None or job.next_at > tx.now:  # what is due already is for `catch_up`
        coming = None if job.paused else timetable.after(max(tx.now, job.last_at or 0))
        job.next_at = coming[0] if coming else None
    if job.deadline_at is None or job.deadline_at > tx.now:
        plan_deadline(tx, job, definition, timetable)
    job.planned_under = tx.site.timing_fingerprint()
    tx.timers_changed = True


def pause_schedule(tx: Transaction, job: StoredJob, reason: str | None) -> None:
    """What was due is put on record first. It needs no timetable, since a job whose calendar is gone must stop too."""
    catch_up(tx, job, drop_all=True)
    job.paused, job.next_at, job.pause_reason = 1, None, reason
    tx.timers_changed = True


def replan(tx: Transaction, after_id: int) -> int | None:
    """Goes through the jobs that were planned under another zone or other calendars. Returns how far it came."""
    stale = jobs.planned_otherwise(tx.db, tx.site.timing_fingerprint(), after_id, _MOST_JOBS_IN_TURN)
    for job in stale:
        definition = tx.definition(job.definition)
        with contextlib.suppress(Invalid):  # its calendar is gone, which its next instant will report
            if not definition.fault:
                plan_next(tx, job, definition)
                jobs.save_instants(tx.db, job)
    return stale[-1].id if stale else None


def catch_up(tx: Transaction, job: StoredJob, *, drop_all: bool = False) -> int:
    """Deals with the job's instants up to now, or as many as fit in a turn, and returns their count."""
    if job.next_at is None or job.next_at > tx.now:
        return 0
    definition = tx.definition(job.definition)
    try:
        if definition.fault:
            raise Invalid(definition.fault)
        timetable = timetable_of(tx, definition, job.shifted_to)
    except Invalid as error:
        _record_fault(tx, job, definition, str(error))
        return 1
    coming = timetable.after(job.next_at - 1)
    missed: list[int] = []
    count = 0
    while coming and coming[0] <= tx.now and count < _MOST_INSTANTS_IN_TURN:
        (instant, schedule), coming = coming, timetable.after(coming[0])
        is_last = not coming or coming[0] > tx.now
        on_time = is_last and tx.now - instant <= allowance_of(schedule)
        is_latest = is_last or (schedule.missed == "latest" and _only_skipping_ones_follow(timetable, instant, tx.now))
        if drop_all or not (on_time or schedule.missed == "all" or (is_latest and schedule.missed != "skip")):
            missed.append(instant)
        else:
            _record_missed(tx, job, definition, timetable, missed)
            run = scheduled_run(tx, job, definition, instant, timetable.date_of(instant), {})
            run.due_at += jitter_for(schedule, job.name, instant)
            if schedule.allowance:
                drop_overdue(tx, job)
            is_late = count > 0 or not on_time
            overlap = definition.job.overlap or schedule.default_overlap
            start_run(tx, run, "wait" if is_late and schedule.missed == "all" else overlap)
            if is_late and schedule.missed == "shift":
                job.shifted_to = tx.now - tx.now % SECOND
                coming = timetable_of(tx, definition, job.shifted_to).after(tx.now)
        job.last_at, count = instant, count + 1
    _record_missed(tx, job, definition, timetable, missed)
    keeps_all = not drop_all and any(schedule.missed == "all" for schedule in definition.job.schedule)
    if coming and coming[0] <= tx.now and not keeps_all:
        coming = _skip_long_gap(tx, job, definition, timetable, coming, tx.now if drop_all else None)
    job.next_at = coming[0] if coming else None
    if [schedule.on_holiday for schedule in timetable.schedules] == ["postpone"] and count and job.last_at:
        # Each instant depends on the last, and a holiday that is added to the past must not move those to come.
        job.shifted_to = max(job.shifted_to or 0, job.last_at)
    return max(count, 1)


def _only_skipping_ones_follow(timetable: Timetable, instant: int, now: int) -> bool:
    """An instant that is dropped cannot stand for another schedule's."""
    kept = [schedule for schedule in timetable.schedules if schedule.missed != "skip"]
    if len(kept) == len(timetable.schedules):
        return False
    coming = Timetable(kept, timetable.zone, timetable.calendar, timetable.day_starts, timetable.shifted_to).after(
        instant
    )
    return not coming or coming[0] > now


def run_of(tx: Transaction, job: StoredJob, definition: Definition, params: dict[str, str], due_at: int) -> Run:
    run = draft(tx, definition, params, due_at)
    run.job_id, run.job, run.name = job.id, job.name, job.name
    run.owner, run.owner_group, run.mode = job.owner, job.owner_group, job.mode
    return run


def start_run(tx: Transaction, run: Run, overlap: str) -> int:
    """With `wait`, the run is parked when its turn comes: see `admission`."""
    if overlap in ("skip", "replace") and run.job_id:
        for other in runs.under_way_for_job(tx.db, run.job_id, tx.now):
            if overlap == "skip":
                mark_skipped(tx, run, "overlap").error = f"run {other} had not ended"
                break
            stop(tx, runs.get(tx.db, other), CANCELLED)
    definition = tx.definition(run.definition)
    if run.job and run.ended_at is None and definition.job.after and not definition.origin.context:
        job_dates.note(tx.db, run.job, run.date, "fired_at", tx.now)  # so that `after` makes no second run
    return create(tx, run)[0]


def scheduled_run(
    tx: Transaction, job: StoredJob, definition: Definition, instant: int, date: str, params: dict[str, str]
) -> Run:
    run = run_of(tx, job, definition, params, instant)
    run.scheduled_at, run.date = instant, date
    return run


def _record_missed(
    tx: Transaction, job: StoredJob, definition: Definition, timetable: Timetable, instants: list[int]
) -> None:
    if instants:
        dates = [timetable.date_of(instant) for instant in instants]
        like = mark_skipped(tx, scheduled_run(tx, job, definition, instants[0], dates[0], {}), "missed")
        create(tx, like, len(instants), scheduled_at=instants, due_at=instants, date=dates)
        which = " to ".join(dict.fromkeys(to_rfc3339(instant) for instant in (instants[0], instants[-1])))
        _tell_missed(tx, job, dates[-1], f"{len(instants):,} of its instants did not run: {which}.")
        instants.clear()


def _record_fault(tx: Transaction, job: StoredJob, definition: Definition, fault: str) -> None:
    """Its instants cannot be worked out, so it says so every hour, where an operator will see it."""
    instant = job.next_at or tx.now
    run = scheduled_run(tx, job, definition, instant, business_date(tx, definition, instant), {})
    if not definition.fault:  # with one, the run is aborted as it starts
        mark_skipped(tx, run, "missed").error = fault
        _tell_missed(tx, job, run.date, fault)
    create(tx, run)
    job.last_at, job.next_at = instant, tx.now + _RETRY_UNREADABLE_AFTER
    job.planned_under = ""  # so that it is planned anew even if the old settings come back


def _tell_missed(tx: Transaction, job: StoredJob, date: str, remark: str) -> None:
    tx.happenings.append(Happening("missed", job.definition, job.name, date, remark=remark, sharing=Sharing.of(job)))


def _skip_long_gap(
    tx: Transaction,
    job: StoredJob,
    definition: Definition,
    timetable: Timetable,
    first: tuple[int, Schedule],
    through: int | None,
) -> tuple[int, Schedule] | None:
    """One record stands for the rest of a very long outage, so that the job's present is not kept waiting."""
    lookback = SECOND
    while through is None:
        found = timetable.after(tx.now - lookback)
        through = tx.now - lookback if found and found[0] <= tx.now else None
        lookback *= 2
    if through < first[0]:
        return first
    run = mark_skipped(tx, scheduled_run(tx, job, definition, first[0], timetable.date_of(first[0]), {}), "missed")
    run.error = f"so was every later instant up to {to_rfc3339(through)}"
    create(tx, run)
    job.last_at = through
    return timetable.after(through)
