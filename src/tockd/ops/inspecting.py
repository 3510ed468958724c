"""Operations that read runs and their logs."""

import base64
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.reading import log_size, read_log
from tockd.engine.rights import whole_run
from tockd.engine.transaction import Transaction
from tockd.model.fields import Date, Name, RunId, Shape, Text
from tockd.model.run import Run
from tockd.model.states import FINAL, State
from tockd.model.timetable import Timetable
from tockd.ops.lookup import moment, run_with
from tockd.ops.registry import operation
from tockd.ops.sharing import sharing_view
from tockd.ops.views import View, full_view, part_of, run_view, waiting_for
from tockd.store import listings, runs, searching
from tockd.store.connection import Access

MAX_PAGE = 1_000_000
MAX_LOG_CHUNK = 1024 * 1024
_MOST_NEWS = 2000


class Selection(Shape):
    state: State | None = None
    job: Name | None = None
    queue: Name | None = None
    before: RunId | None = None

    def filter(self, tx: Transaction) -> listings.Filter:
        return listings.Filter(self.state, self.job, self.queue, self.before, caller=tx.caller)


class Page(Selection):
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50


class OneRun(Shape):
    id: RunId


@operation("run.list", "GET /runs", "viewer", Access.READ)
def list_runs(tx: Transaction, request: Page) -> Any:
    """Top-level runs, newest first. For the next page, give the last id as `before`."""
    return [run_view(run) for run in listings.newest(tx.db, request.filter(tx), request.limit)]


@operation("run.count", "GET /runs/count", "viewer", Access.READ)
def count_runs(tx: Transaction, request: Selection) -> Any:
    return listings.count(tx.db, request.filter(tx))


class Search(Selection):
    """Each time may be `today`, for the start of the site's day."""

    name: Name | None = None  # a part of it, in either letter case
    owner: Name | None = None
    date: Date | None = None
    since: Text | None = None  # these two are of when it was created
    until: Text | None = None
    ended_since: Text | None = None
    ended_until: Text | None = None
    limit: Annotated[int, Field(ge=1, le=10_000)] = 50


@operation("run.search", "GET /runs/search", "viewer", Access.READ)
def search_runs(tx: Transaction, request: Search) -> Any:
    """The matches among a bounded stretch of `runs`, newest first. Until `next` is null, give it as `before`."""
    times = [_instant(tx, request, key) for key in ("since", "until", "ended_since", "ended_until")]
    wanted = searching.Search(request.name, request.owner, request.date, *times)
    ids, onward = searching.search(tx.db, request.filter(tx), wanted, request.limit)
    return {"runs": [run_view(run) for run in reversed(runs.get_many(tx.db, ids))], "next": onward}


def _instant(tx: Transaction, request: Search, key: str) -> int | None:
    if (text := getattr(request, key)) is None:
        return None
    days = Timetable((), tx.site.settings.zone, None)
    return days.start_of(days.date_of(tx.now)) if text.lower() == "today" else moment(tx, text, days.zone, key)


@operation("run.show", "GET /runs/{id}", "viewer", Access.READ)
def show_run(tx: Transaction, request: OneRun) -> Any:
    run = run_with(tx, request.id)
    return full_view(tx, run) | sharing_view(whole_run(tx, run))


class Progress(OneRun):
    open: dict[RunId, RunId]  # the runs last seen unfinished, each with the ordinal of the last step seen in it
    since: RunId = 0  # the ordinal of a resume: what came before it is no news


@operation("run.progress", "POST /runs/{id}/progress", "viewer", Access.READ)
def progress(tx: Transaction, request: Progress) -> Any:
    """The news of a run and its steps, so that following a long workflow costs only what has happened.

    A group comes before its steps and again after them. `final` says that nothing more of a run is to come.
    """
    known: dict[int | None, list[Run]] = {}
    for run in runs.get_many(tx.db, list(request.open)):
        known.setdefault(run.parent_id, []).append(run)
    views: list[View] = []
    room = _MOST_NEWS  # only new runs use it up, so that every call gets further however many are open

    def tell(run: Run, after: int) -> bool:
        nonlocal room
        attempts = range(1, run.attempt + 1) if run.kind == "action" else ()
        sizes = [log_size(tx, run.id, attempt) for attempt in attempts]
        view = run_view(run) | {"log_sizes": sizes, "waiting_for": waiting_for(tx, run), "part": part_of(run)}
        view |= {"ordinal": run.ordinal, "first_attempt": run.resumed_at_attempt + 1, "final": False}
        view["is_row"] = run.path.endswith("/@row")
        whole = True
        if run.kind == "group":
            views.append(view)
            # One that has been reopened since has a later ordinal, and comes with the new ones.
            seen = [step for step in known.get(run.id, ()) if (step.ordinal or 0) <= after]
            told = [tell(step, request.open[step.id]) for step in seen]
            for step in runs.children(tx.db, run.id, after, room + 1):
                if not room:
                    told.append(False)
                    break
                room -= 1
                told.append(tell(step, request.open.get(step.id, request.since)))
            whole = all(told)
        views.append(view | {"final": whole and run.state in FINAL})
        return whole

    whole = tell(run_with(tx, request.id), request.open.get(request.id, request.since))
    return {"runs": views, "more": not whole}


class LogRange(OneRun):
    attempt: Annotated[int, Field(ge=1)] | None = None
    offset: RunId = 0
    limit: Annotated[int, Field(ge=1, le=MAX_LOG_CHUNK)] = MAX_LOG_CHUNK


@operation("run.log", "GET /runs/{id}/log", "viewer", Access.READ)
def log(tx: Transaction, request: LogRange) -> Any:
    """Bytes of one attempt's log (the last, by default), in base64."""
    run = run_with(tx, request.id)
    data = read_log(tx, run.id, request.attempt or run.attempt, request.offset, request.limit)
    return base64.b64encode(data).decode()
