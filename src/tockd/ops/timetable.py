"""Operations on a job's instants: those to come, and those to make up."""

import datetime
import itertools
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.creating import create
from tockd.engine.schedules import scheduled_run
from tockd.engine.timetables import timetable_of
from tockd.engine.transaction import Transaction
from tockd.model.definition import Definition, Origin
from tockd.model.fields import Date, Name, Shape, Text
from tockd.model.states import ABORTED, CANCELLED, FAILED, SKIPPED
from tockd.model.timetable import Timetable
from tockd.ops.lookup import job_named, moment
from tockd.ops.registry import operation
from tockd.ops.views import run_view
from tockd.store import job_dates, runs
from tockd.store.connection import Access
from tockd.timing.instants import FIRST_YEAR, to_rfc3339
from tockd.wire.errors import Invalid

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
    job = job_named(tx, request.name)
    definition = tx.definition(job.definition)
    timetable = timetable_of(tx, definition, job.shifted_to)
    made = []
    for date, instant in _past(tx, timetable, request, bool(definition.job.schedule)):
        run = scheduled_run(tx, job, definition, instant, date, request.params)
        earlier = runs.for_instant(tx.db, job.id, instant)
        is_done = not definition.job.schedule and job_dates.get(tx.db, job.name, date).succeeded_at
        to_repeat = (FAILED, ABORTED, CANCELLED, SKIPPED, *(["succeeded"] * request.again))
        if (request.again or not is_done) and all(state in to_repeat for _, state in earlier):
            run.rerun_of = earlier[0][0] if earlier else None
            if not request.dry_run:
                run.id = create(tx, run)[0]
                job_dates.note(tx.db, job.name, date, "fired_at", tx.now)
            made.append(run_view(run) | {"id": run.id or None})
    return made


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
