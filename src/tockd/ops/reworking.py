"""Operations that change, hasten and remove work by number: see `work`."""

from typing import Any, Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from tockd.engine.aftermath import skip_backlog
from tockd.engine.creating import draft
from tockd.engine.pruning import remove_runs
from tockd.engine.schedules import catch_up, plan_next, run_of, start_run
from tockd.engine.stopping import withdraw
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import touch, update
from tockd.model.definition import Definition
from tockd.model.modes import Right, Sharing
from tockd.model.run import Lot, Run
from tockd.model.states import FINAL, HELD, WAITING, State
from tockd.ops.amending import amend, has_begun, record_edit, require_revision, require_rewriter, sharing_named
from tockd.ops.jobs import Pause, pause, refuse_stranded_followers, remove_job
from tockd.ops.registry import operation
from tockd.ops.sharing import reshare_job
from tockd.ops.work import Given, Numbered, compiled, numbered, store_numbered
from tockd.store import definitions, jobs, runs, work
from tockd.store.connection import Access
from tockd.store.jobs import StoredJob
from tockd.wire.errors import Conflict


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
    require_revision(found, request.revision, "job")
    if definition:
        require_rewriter(tx, found, "job")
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
    sharing: dict[str, Any] = {"owner_group": old.owner_group, "mode": old.mode} | sharing_named(given)
    reshare_job(tx, job, Sharing(owner, sharing["owner_group"], sharing["mode"]))
    jobs.save(tx.db, job)
    for run in _unfinished(tx, job):
        if not run.attempt:
            amend(tx, run, {"owner": owner}, definition=tx.definition(job.definition), by_hand=False)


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
    update(tx, Lot.of(run), owner=job.owner, owner_group=job.owner_group, mode=job.mode, due_at=due_at)
    _revise(tx, request, run, sealed, hold)


def _revise(tx: Transaction, request: Change, run: Run, sealed: str | None, hold: bool | None) -> None:
    definition = request._definition
    changes: dict[str, Any] = {"due_at": request.due_at(tx, definition or tx.definition(run.definition), run.due_at)}
    record_edit(tx, run, request)
    state: State | None = None if hold is None else HELD if hold else WAITING
    if not has_begun(run) and (state or run.state not in FINAL):
        if definition:
            tx.site.catalogue.store(tx.db, definition, sealed)
            changes["owner"] = request.new_owner(tx, run.owner)
        amend(tx, run, changes, state, definition)
        return
    if hold is not None:
        raise Conflict(f"job {run.id} is running")
    if request.environment is not None or request.owner not in (None, run.owner):
        raise Conflict(f"job {run.id} keeps the environment and owner that it started with, unless it is started again")
    if definition:
        changes |= {"meta": draft(tx, definition, None).meta} | sharing_named(definition)
    touch(tx, run, **changes)


class Advance(Numbered):
    run_now: bool = False
    skip_next: bool = False


@operation("work.advance", "POST /work/{id}/advance", "operator", Access.WRITE)
def advance(tx: Transaction, request: Advance) -> Any:
    """`run_now` overrides only the time: conditions and load still count. `skip_next` passes over a job's next run."""
    found = numbered(tx, request.id)
    if isinstance(found, Run):
        if found.state != WAITING or has_begun(found):
            raise Conflict(f"job {found.id} is {found.state}, and must be waiting")
        if not request.run_now:
            raise Conflict(f"job {found.id} does not repeat, so it has no later time to go on to")
        tx.record("run.edited", runs=[[found.id, found.id]], at="now")
        amend(tx, found, {"due_at": min(found.due_at, tx.now)})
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
