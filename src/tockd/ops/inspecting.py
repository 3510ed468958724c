"""Operations that read runs and their logs."""

import base64
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.transaction import Transaction
from tockd.logs.files import log_size, read_log
from tockd.model.fields import Name, RunId, Shape
from tockd.model.states import State
from tockd.ops.lookup import run_with
from tockd.ops.registry import operation
from tockd.ops.views import full_view, run_view, waiting_for
from tockd.store import runs
from tockd.store.connection import Access

MAX_PAGE = 1_000_000
MAX_LOG_CHUNK = 1024 * 1024


class Selection(Shape):
    state: State | None = None
    job: Name | None = None
    queue: Name | None = None
    before: RunId | None = None

    @property
    def filter(self) -> runs.Filter:
        return runs.Filter(self.state, self.job, self.queue, self.before)


class Page(Selection):
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50


class OneRun(Shape):
    id: RunId


@operation("run.list", "GET /runs", "viewer", Access.READ)
def list_runs(tx: Transaction, request: Page) -> Any:
    """Top-level runs, newest first. For the next page, give the last id as `before`."""
    return [run_view(run) for run in runs.select(tx.db, request.filter, request.limit)]


@operation("run.count", "GET /runs/count", "viewer", Access.READ)
def count_runs(tx: Transaction, request: Selection) -> Any:
    return runs.count(tx.db, request.filter)


@operation("run.show", "GET /runs/{id}", "viewer", Access.READ)
def show_run(tx: Transaction, request: OneRun) -> Any:
    return full_view(tx, run_with(tx, request.id))


class Progress(Shape):
    open: list[RunId]
    after: RunId


@operation("run.progress", "POST /runs/progress", "viewer", Access.READ)
def progress(tx: Transaction, request: Progress) -> Any:
    """The runs in `open`, and their steps with ids above `after`. Following a long workflow so costs only its news."""
    found = [run_with(tx, run_id) for run_id in request.open]
    for run in found:  # grows as it goes
        if run.kind == "group":
            found += runs.children(tx.db, run.id, request.after)
    views = []
    for run in sorted(found, key=lambda run: run.id):
        attempts = range(1, run.attempt + 1) if run.kind == "action" else ()
        sizes = [log_size(tx.site.home.logs, run.id, attempt) for attempt in attempts]
        views.append(run_view(run) | {"log_sizes": sizes, "waiting_for": waiting_for(tx, run)})
    return views


class LogRange(OneRun):
    attempt: Annotated[int, Field(ge=1)] | None = None
    offset: RunId = 0
    limit: Annotated[int, Field(ge=1, le=MAX_LOG_CHUNK)] = MAX_LOG_CHUNK


@operation("run.log", "GET /runs/{id}/log", "viewer", Access.READ)
def log(tx: Transaction, request: LogRange) -> Any:
    """Bytes of one attempt's log (the last, by default), in base64."""
    run = run_with(tx, request.id)
    data = read_log(tx.site.home.logs, run.id, request.attempt or run.attempt, request.offset, request.limit)
    return base64.b64encode(data).decode()
