"""Operations on a job's instants: those to come, and those to make up."""

import datetime
import itertools
from collections import Counter
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.pruning import success_may_be_pruned
from tockd.engine.schedules import catch_up, scheduled_run, start_run
from tockd.engine.timetables import timetable_of
from tockd.engine.transaction import Transaction
from tockd.model.definition import Definition, Origin
from tockd.model.fields import Date, Name, Shape, Text
from tockd.model.states import ABORTED, CANCELLED, FAILED, SKIPPED, SUCCEEDED
from tockd.model.timetable import Timetable
from tockd.ops.lookup import job_named, moment
from tockd.ops.registry import operation
from tockd.ops.views import View, run_view
from tockd.store import job_dates, jobs, runs
from tockd.store.connection import Access
from tockd.store.jobs import StoredJob
from tockd.timing.instants import FIRST_YEAR, to_rfc3339
from tockd.wire.errors import Conflict, Invalid

MAX_BACKFILL = 10_000

_TIMING_KEYS = ("schedule", "timezone", "calendar", "day_starts")


class Coming(Shape):
    name: Name | None = None  # a stored job, whose timing `timing` may change in part
    timing: dict[str, Any] = Field(default_factory=dict)
    after: Text | None = None
    count: Annotated[int, Field(ge=1, le=10_000)] = 5


@operation("schedule.next", "POST /schedules/next", "viewer", Access.READ)
def next_instants(tx: Transaction, request: Coming) -> Any:
    job = job_named(tx, request.name) if request.name else None
    given = (tx.definition(job.definition).mapping if job else {}) | request.timing
    definition = Definition({"exec": ["true"]} | {key: given[key] for key in _TIMING_KEYS if key in given}, Origin())
    if not definition.job.schedule:
        raise Invalid(f'"{job.name}" has no schedule' if job else "the job has no schedule")
    timetable = timetable_of(tx, definition, job.shifted_to if job else None)
    instant = tx.now if request.after is None else moment(tx, request.after, timetable.zone, "after")
    instants: list[int] = []
    while len(instants) < request.count and (coming := timetable.after(instant)):
        instants.append(instant := coming[0])
    if not instants and (never := timetable.never_fires(instant)):
        raise Invalid(never[1])
    return {
        "words": [schedule.words for schedule in definition.job.schedule],
        "timezone": str(timetable.zone),
        "calendar": definition.job.calendar,
        "paused": bool(job and job.paused),
        "instants": [to_rfc3339(instant) for instant in instants],
    }


class Backfill(Shape):
    name: Name
    first: Date
    last: Date
    params: dict[str, Text] = Field(default_factory=dict)
    again: bool = False  # also what has succeeded
    dry_run: bool = False


@operation("job.backfill", "POST /jobs/{name}/backfill", "operator", Access.WRITE)
def backfill(tx: Transaction, request: Backfill) -> Any:
    """A run for each past instant of those dates that has not succeeded and is not under way.

    A job with no schedule gets one for each open date.
    """
    if request.first > request.last:
        raise Invalid(f"the first date, {request.first}, is after the last, {request.last}")
    if not request.dry_run:
        return _backfill(tx, request)
    with tx.rehearsal():
        return [view | {"id": None} for view in _backfill(tx, request)]


def _backfill(tx: Transaction, request: Backfill) -> list[View]:
    job = job_named(tx, request.name)
    definition = tx.definition(job.definition)
    timetable = timetable_of(tx, definition, job.shifted_to)
    past = _past(tx, timetable, request, bool(definition.job.schedule))
    if past:
        _bring_up_to(tx, job, past[-1][1])
    instants_on = Counter(date for date, _ in past)
    busy = {run.date for run in runs.get_many(tx.db, runs.under_way_for_job(tx.db, job.id, tx.now))}
    to_repeat = (FAILED, ABORTED, CANCELLED, SKIPPED, *([SUCCEEDED] * request.again))
    made = []
    for date, instant in past:
        # The date's own record outlives pruning, and knows of runs that were started in other ways.
        has_succeeded = not request.again and job_dates.get(tx.db, job.name, date).succeeded_at
        if instants_on[date] == 1 and (has_succeeded or date in busy):
            continue
        earlier = runs.for_instant(tx.db, job.id, instant)
        if has_succeeded and not earlier and success_may_be_pruned(tx, definition, instant):
            continue
        if all(state in to_repeat for _, state in earlier):
            run = scheduled_run(tx, job, definition, instant, date, request.params)
            run.rerun_of = earlier[0][0] if earlier else None
            run.id = start_run(tx, run, "wait")
            made.append(run_view(run))
    return made


def _bring_up_to(tx: Transaction, job: StoredJob, instant: int) -> None:
    """The schedule first deals with what it owes, or it would later make a second run for the same instant."""
    count = 0
    while job.next_at is not None and job.next_at <= instant:
        if (count := count + catch_up(tx, job)) > MAX_BACKFILL:
            raise Conflict(f'the schedule of "{job.name}" is far behind; let the scheduler catch up first')
    jobs.save_instants(tx.db, job)


def _past(tx: Transaction, timetable: Timetable, request: Backfill, has_schedule: bool) -> list[tuple[str, int]]:
    first, last = (datetime.date.fromisoformat(date) for date in (request.first, request.last))
    last = min(last, datetime.date.fromisoformat(timetable.date_of(tx.now)))
    if first.year < FIRST_YEAR:
        raise Invalid(f"dates begin in {FIRST_YEAR}")
    found: list[tuple[str, int]] = []
    for day in (first + datetime.timedelta(days) for days in range((last - first).days + 1)):
        date = day.isoformat()
        if has_schedule:
            instants = itertools.takewhile(lambda instant: instant <= tx.now, timetable.instants_on(date))
            found += ((date, instant) for instant in itertools.islice(instants, MAX_BACKFILL + 1))
        elif timetable.calendar is None or timetable.calendar.is_open(day):
            found.append((date, timetable.start_of(date)))
        if len(found) > MAX_BACKFILL:
            raise Invalid(f"that is more than the limit of {MAX_BACKFILL:,} runs; give fewer dates")
    return found
