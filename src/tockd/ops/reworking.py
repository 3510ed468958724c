"""Operations that change, hasten and remove work by number: see `work`."""

from typing import Any, Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from tockd.engine.aftermath import skip_backlog
from tockd.engine.creating import draft
from tockd.engine.pruning import remove_runs
from tockd.engine.schedules import catch_up, plan_next, run_of, start_run
from tockd.engine.steps import reopen
from tockd.engine.stopping import withdraw
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import leave_line, line_up, make_way, touch, transition, update
from tockd.model.definition import Definition
from tockd.model.identity import RANK
from tockd.model.modes import Right, Sharing
from tockd.model.run import Lot, Run
from tockd.model.states import FINAL, HELD, WAITING
from tockd.ops.access import require_owner
from tockd.ops.jobs import Pause, pause, refuse_stranded_followers, remove_job
from tockd.ops.registry import operation
from tockd.ops.sharing import reshare_job
from tockd.ops.work import Given, Numbered, compiled, numbered, store_numbered
from tockd.store import definitions, jobs, runs, work
from tockd.store.connection import Access
from tockd.store.jobs import StoredJob
from tockd.wire.errors import Conflict, Forbidden

_FROM_DEFINITION = ("kind", "definition", "name", "queue", "priority", "params", "meta", "owner_group", "mode")


class Change(Numbered, Given):
    """What is left out stays as it is. `environment` and `owner` go with `job`."""

    revision: int | None = None  # if given, it is refused when someone else has changed the work since
    job: Any = None
    hold: bool | None = None
    _definition: Definition | None = PrivateAttr()

    @model_validator(mode="after")
    def _compile(self, info: ValidationInfo) -> Self:
        if self.job is None and (self.environment is not None or self.owner):
            raise ValueError('"environment" and "owner" need "job"')
        self._definition = None if self.job is None else compiled(self.job, info)
        return self

    def sealed_for(self, tx: Transaction, old: StoredJob | Run) -> str | None:
        return tx.definition(old.definition).sealed_environment if self.environment is None else self.sealed(tx)


@operation("work.change", "PATCH /work/{id}", "operator", Access.WRITE)
def change(tx: Transaction, request: Change) -> Any:
    """A run that gains a `schedule` becomes a stored job, and a job that loses it a run, under the same number.

    With `hold`, true or false, a run that has ended starts afresh. Until then it keeps the definition that it ran,
    and takes only the `meta`, group and mode of a new `job`.
    """
    found, definition = numbered(tx, request.id), request._definition
    if request.revision not in (None, found.revision):
        raise Conflict(f"{found.changed_by} has changed job {found.id} meanwhile; try again")
    if definition:
        if RANK[tx.caller.role] < RANK["author"]:
            raise Forbidden(f"to rewrite a job needs the role author, and {tx.actor} has the role {tx.caller.role}")
        require_owner(tx, found, f"rewrite job {found.id}")
    if definition and definition.job.schedule:
        _store(tx, request, found, definition)
    elif isinstance(found, Run):
        _revise(tx, request, found, request.sealed_for(tx, found), request.hold)
    elif definition:
        _make_run_of(tx, request, found, definition)
    elif request.at:
        raise Conflict(f'job {found.id} has a schedule, so its times change with "job"')
    if request.hold is not None and (job := jobs.with_id(tx.db, found.id)):
        if job.failures > 0:  # so that it shows as held, and no longer as failed
            job.failures = -1
            jobs.save(tx.db, job)
        pause(tx, Pause(name=job.name, paused=request.hold))
        if request.hold:
            skip_backlog(tx, _unfinished(tx, job), "paused")
    return {"id": found.id}


def _store(tx: Transaction, request: Change, old: StoredJob | Run, given: Definition) -> None:
    sealed, owner = request.sealed_for(tx, old), request.new_owner(tx, old.owner)
    if isinstance(old, StoredJob):
        old_schedule = [schedule.key for schedule in tx.definition(old.definition).job.schedule]
        job = store_numbered(tx, old.id, old, given, sealed, hold=False)
        if old_schedule != [schedule.key for schedule in given.job.schedule]:
            job.last_at = work.last_instant(tx.db, job.id)  # it may have been advanced beyond its new start
            skip_backlog(tx, [run for run in _unfinished(tx, job) if run.scheduled_at], "missed")
    else:
        is_stopped = old.state == HELD or old.state in FINAL
        if old.attempt:  # it stays as the job's history
            update(tx, Lot.of(old), meta=None)
        else:
            _remove_run(tx, old)
        job = store_numbered(tx, old.id, None, given, sealed, is_stopped if request.hold is None else request.hold)
        job.created_at, job.created_by = old.created_at, old.created_by
    reshare_job(tx, job, Sharing(owner, given.job.group, given.job.mode))
    jobs.save(tx.db, job)
    for run in _unfinished(tx, job):
        if not run.attempt:
            changes = _taken_from(tx, run, tx.definition(job.definition)) | {"owner": owner}
            _put_back(tx, run, run.state == HELD, changes)


def _make_run_of(tx: Transaction, request: Change, job: StoredJob, definition: Definition) -> None:
    sealed, hold = request.sealed_for(tx, job), bool(job.paused) if request.hold is None else request.hold
    due_at = min([run.due_at for run in _unfinished(tx, job)] or [job.next_at or tx.now])
    _remove_job(tx, job)
    if not (run := runs.find(tx.db, job.id)):
        tx.site.catalogue.store(tx.db, definition, sealed)
        run = draft(tx, definition, {}, due_at)
        run.id, run.state, run.created_at, run.created_by = job.id, HELD, job.created_at, job.created_by
        runs.insert(tx.db, run, {"id": [run.id]})
        definitions.add_use(tx.db, run.definition, [run.id])
    update(tx, Lot.of(run), owner=job.owner, due_at=due_at)
    _revise(tx, request, run, sealed, hold)


def _revise(tx: Transaction, request: Change, run: Run, sealed: str | None, hold: bool | None) -> None:
    definition = request._definition
    changes: dict[str, Any] = {"due_at": request.due_at(tx, definition or tx.definition(run.definition), run.due_at)}
    tx.record("run.edited", runs=[[run.id, run.id]], changed=sorted(request.model_fields_set - {"id", "revision"}))
    if run.state in FINAL and hold is not None:
        reopen(tx, run, "", resuming=None, progress=None, timeout_at=None, driver_id=None)
    if run.state not in FINAL and not _has_begun(run):
        if definition:
            tx.site.catalogue.store(tx.db, definition, sealed)
            changes |= _taken_from(tx, run, definition) | {"owner": request.new_owner(tx, run.owner)}
        _put_back(tx, run, run.state == HELD if hold is None else hold, changes)
        return
    if hold is not None:
        raise Conflict(f"job {run.id} is running")
    if request.environment is not None or request.owner not in (None, run.owner):
        raise Conflict(f"job {run.id} keeps the environment and owner that it started with, unless it is started again")
    if definition:
        fresh = draft(tx, definition, None)
        changes |= {name: getattr(fresh, name) for name in ("meta", "owner_group", "mode")}
    touch(tx, run, **changes)


def _taken_from(tx: Transaction, run: Run, definition: Definition) -> dict[str, Any]:
    params = {name: text for name, text in run.param_texts().items() if name in definition.job.params}
    fresh = draft(tx, definition, params)
    definitions.add_later_use(tx.db, definition.digest, run.id)
    return {name: getattr(fresh, name) for name in _FROM_DEFINITION}


def _put_back(tx: Transaction, run: Run, hold: bool, changes: dict[str, Any]) -> None:
    if run.state == WAITING and not leave_line(tx, run):
        raise Conflict(f"run {run.id} is about to start")
    if run.job_id:  # it is still its schedule's own
        update(tx, Lot.of(run), **changes)
    else:
        touch(tx, run, **changes)
    if hold != (run.state == HELD):
        transition(tx, Lot.of(run), HELD if hold else WAITING)
    make_way(tx, run)
    if not hold:
        line_up(tx, Lot.of(run))


class Advance(Numbered):
    run_now: bool = False
    skip_next: bool = False


@operation("work.advance", "POST /work/{id}/advance", "operator", Access.WRITE)
def advance(tx: Transaction, request: Advance) -> Any:
    """`run_now` overrides only the time: conditions and load still count. `skip_next` passes over a job's next run."""
    found = numbered(tx, request.id)
    if isinstance(found, Run):
        if found.state != WAITING or _has_begun(found):
            raise Conflict(f"job {found.id} is {found.state}, and must be waiting")
        if not request.run_now:
            raise Conflict(f"job {found.id} does not repeat, so it has no later time to go on to")
        tx.record("run.edited", runs=[[found.id, found.id]], at="now")
        _put_back(tx, found, False, {"due_at": min(found.due_at, tx.now)})
        return {"id": found.id}
    if found.paused:
        raise Conflict(f"job {found.id} has stopped, and must be ready")
    definition = tx.definition(found.definition)
    catch_up(tx, found)
    owed = [run for run in _unfinished(tx, found) if run.scheduled_at and not run.attempt]
    if request.skip_next and owed:
        skip_backlog(tx, owed[:1], "missed")
    elif request.skip_next and found.next_at:
        tx.record("job.advanced", job=found.name, skipped=found.next_at)
        found.last_at, found.next_at = found.next_at, None
        plan_next(tx, found, definition)
    jobs.save_instants(tx.db, found)
    tx.timers_changed = True
    if request.run_now:
        start_run(tx, run_of(tx, found, definition, {}, tx.now), "wait")
    return {"id": found.id}


@operation("work.remove", "DELETE /work/{id}", "author", Access.WRITE)
def remove(tx: Transaction, request: Numbered) -> Any:
    """Refused while it is running. What was waiting makes no assignments, and a job's past runs stay."""
    found = numbered(tx, request.id, Right.CHANGE)
    if isinstance(found, Run):
        _remove_run(tx, found)
    else:
        _remove_job(tx, found)
    return {"id": found.id}


def _remove_run(tx: Transaction, run: Run) -> None:
    _withdraw(tx, run, run.id)
    remove_runs(tx, [run.id], run.ended_at or tx.now)


def _remove_job(tx: Transaction, job: StoredJob) -> None:
    for run in runs.get_many(tx.db, [job.id]) + _unfinished(tx, job):
        _withdraw(tx, run, job.id)
    remove_job(tx, job)
    refuse_stranded_followers(tx, job.name)


def _withdraw(tx: Transaction, run: Run, number: int) -> None:
    if run.state not in FINAL and not withdraw(tx, run, "removed"):
        raise Conflict(f"job {number} is running")


def _unfinished(tx: Transaction, job: StoredJob) -> list[Run]:
    return runs.get_many(tx.db, work.unfinished_runs(tx.db, job.name, job.id))


def _has_begun(run: Run) -> bool:
    return run.attempt > run.resumed_at_attempt
