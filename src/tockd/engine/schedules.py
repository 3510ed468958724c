"""Duty: makes the runs of jobs whose instant has come, and puts every dropped instant on record."""

from tockd.engine.creating import create, draft, mark_skipped, zone_of
from tockd.engine.stopping import stop
from tockd.engine.transaction import Transaction
from tockd.model.definition import Definition
from tockd.model.run import Run
from tockd.model.schedule import Schedule, next_instant
from tockd.model.states import CANCELLED
from tockd.store import jobs, runs
from tockd.store.jobs import StoredJob
from tockd.timing.instants import SECOND, date_of, to_rfc3339

# An instant that is found later than this counts as missed.
GRACE = 60 * SECOND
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
    after = max(tx.now, job.last_at or 0)
    coming = None if job.paused else next_instant(definition.job.schedule, after, zone_of(tx, definition))
    job.next_at = coming[0] if coming else None
    tx.timers_changed = True


def catch_up(tx: Transaction, job: StoredJob, *, drop_all: bool = False) -> int:
    """Deals with the job's instants up to now, or as many as fit in a turn, and returns their count."""
    if job.next_at is None or job.next_at > tx.now:
        return 0
    definition = tx.definition(job.definition)
    if definition.fault:  # the run fails with the cause, where an operator will see it
        create(tx, _scheduled(tx, job, definition, job.next_at))
        job.last_at, job.next_at = job.next_at, tx.now + _RETRY_UNREADABLE_AFTER
        return 1
    schedules, zone = definition.job.schedule, zone_of(tx, definition)
    coming = next_instant(schedules, job.next_at - 1, zone)
    missed: list[int] = []
    count = 0
    while coming and coming[0] <= tx.now and count < _MOST_INSTANTS_IN_TURN:
        (instant, schedule), coming = coming, next_instant(schedules, coming[0], zone)
        is_last = not coming or coming[0] > tx.now
        on_time = is_last and tx.now - instant <= GRACE
        if not drop_all and (on_time or schedule.missed == "all" or (is_last and schedule.missed == "latest")):
            _record_missed(tx, job, definition, missed)
            behind = schedule.missed == "all" and (count > 0 or not on_time)
            overlap = "wait" if behind else definition.job.overlap or schedule.default_overlap
            start_run(tx, _scheduled(tx, job, definition, instant), overlap)
        else:
            missed.append(instant)
        job.last_at, count = instant, count + 1
    _record_missed(tx, job, definition, missed)
    if coming and coming[0] <= tx.now and (drop_all or all(schedule.missed != "all" for schedule in schedules)):
        coming = _skip_long_gap(tx, job, definition, coming, tx.now if drop_all else None)
    job.next_at = coming[0] if coming else None
    return count


def run_of(tx: Transaction, job: StoredJob, definition: Definition, params: dict[str, str], due_at: int) -> Run:
    run = draft(tx, definition, params, due_at)
    run.job_id, run.job, run.name, run.owner = job.id, job.name, job.name, job.owner
    return run


def start_run(tx: Transaction, run: Run, overlap: str) -> int:
    """With `wait`, the run is parked when its turn comes: see `claiming`."""
    if overlap in ("skip", "replace") and run.job_id:
        for other in runs.under_way_for_job(tx.db, run.job_id, tx.now):
            if overlap == "skip":
                mark_skipped(tx, run, "overlap").error = f"run {other} had not ended"
                break
            stop(tx, runs.get(tx.db, other), CANCELLED)
    return create(tx, run)[0]


def _scheduled(tx: Transaction, job: StoredJob, definition: Definition, instant: int) -> Run:
    run = run_of(tx, job, definition, {}, instant)
    run.scheduled_at, run.date = instant, date_of(instant, zone_of(tx, definition))
    return run


def _record_missed(tx: Transaction, job: StoredJob, definition: Definition, instants: list[int]) -> None:
    if instants:
        like, zone = mark_skipped(tx, _scheduled(tx, job, definition, instants[0]), "missed"), zone_of(tx, definition)
        dates = [date_of(instant, zone) for instant in instants]
        create(tx, like, len(instants), scheduled_at=instants, due_at=instants, date=dates)
        instants.clear()


def _skip_long_gap(
    tx: Transaction, job: StoredJob, definition: Definition, first: tuple[int, Schedule], through: int | None
) -> tuple[int, Schedule] | None:
    """One record stands for the rest of a very long outage, so that the job's present is not kept waiting."""
    schedules, zone = definition.job.schedule, zone_of(tx, definition)
    lookback = SECOND
    while through is None:
        found = next_instant(schedules, tx.now - lookback, zone)
        through = tx.now - lookback if found and found[0] <= tx.now else None
        lookback *= 2
    if through < first[0]:
        return first
    run = mark_skipped(tx, _scheduled(tx, job, definition, first[0]), "missed")
    run.error = f"so was every later instant up to {to_rfc3339(through)}"
    create(tx, run)
    job.last_at = through
    return next_instant(schedules, through, zone)
