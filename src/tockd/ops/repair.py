"""Operations that get a stopped run going again: resume, mark and approve."""

import re
from typing import Any, Literal

from tockd.engine.ending import end_now
from tockd.engine.pruning import expire_later
from tockd.engine.starting import APPROVAL
from tockd.engine.steps import reopen
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import touch, transition
from tockd.model.definition import Definition
from tockd.model.fields import FilledText, Name, RunId, Shape
from tockd.model.node import Node
from tockd.model.outcome import Verdict
from tockd.model.params import bind_params
from tockd.model.resuming import step_named, why_not_resumable
from tockd.model.run import Lot, Run
from tockd.model.states import FAILED, FINAL, SUCCEEDED
from tockd.ops.access import require_owner
from tockd.ops.lookup import Asking, definition_of, job_of, run_with, top_level_run, unfinished_tree
from tockd.ops.registry import operation
from tockd.ops.views import run_view
from tockd.store import definitions, runs
from tockd.store.connection import Access
from tockd.wire.errors import Conflict, Invalid, NotFound
from tockd.wire.framing import to_json

_MOST_NAMED = 10
_RUN_ID = re.compile("[0-9]{1,18}")


class Resume(Shape):
    id: RunId
    from_step: Name | None = None
    use: Literal["latest", "original"] | None = None


class ResumeWith(Resume):
    job: Any  # the job's file as it is now, for a run that `tockd run` made


@operation("run.resume", "POST /runs/{id}/resume", "operator", Access.WRITE)
def resume(tx: Transaction, request: Resume) -> Any:
    """Goes on under the same id. `since` in the reply is for following it."""
    run = top_level_run(tx, request.id)
    job = job_of(tx, run)
    if job and job.owner != run.owner and job.definition != run.definition and request.use != "original":
        raise Conflict(f'"{job.name}" has changed, and is now {job.owner}\'s: say --original, or use rerun --latest')
    return _resume(tx, request, run, tx.definition(job.definition) if job else None)


@operation("run.resume_with", "POST /runs/{id}/resume-with", "author", Access.WRITE)
def resume_with(tx: Transaction, request: ResumeWith) -> Any:
    run = top_level_run(tx, request.id)
    require_owner(tx, run, "give a run other commands")
    original = tx.definition(run.definition)
    latest = definition_of(request.job, original.origin, Asking(tx.site, tx.caller))
    tx.site.catalogue.store(tx.db, latest, original.sealed_environment)
    reply = _resume(tx, request, run, latest)
    definitions.delete_unused(tx.db, [latest.digest])
    return reply


def _resume(tx: Transaction, request: Resume, run: Run, latest: Definition | None) -> Any:
    if run.state not in FINAL:
        raise Conflict(f"run {run.id} is still {run.state}")
    if run.state == SUCCEEDED and not request.from_step:
        raise Conflict(f"run {run.id} succeeded; to repeat a part of it give --from, or use rerun")
    definition = original = tx.definition(run.definition)
    if latest and latest.digest != original.digest and request.use != "original":
        if not request.use:
            raise Conflict(f'"{run.name}" has changed since run {run.id} began: say --latest or --original')
        definition = latest
    again_from = step_named(definition.plan, request.from_step).path if request.from_step else ""
    changes: dict[str, Any] = {"due_at": tx.now, "ordinal": tx.db.new_ids(1)[0], "timeout_at": None, "driver_id": None}
    if definition is not original:
        if why := why_not_resumable(original.plan, definition.plan, _succeeded(tx, run), again_from):
            raise Conflict(f"run {run.id} cannot go on with the latest definition: {why}; use --original, or rerun")
        given = {name: text for name, text in run.param_texts().items() if name in definition.job.params}
        params = bind_params(definition.job.params, given)
        changes |= {"definition": definition.digest, "kind": definition.plan.root.kind, "params": to_json(params)}
    touch(tx, run)
    tx.record("run.resumed", runs=[[run.id, run.id]], step=request.from_step)
    reopen(tx, run, again_from, **changes)
    if definition is not original:
        definitions.add_later_use(tx.db, definition.digest, run.id)
    return run_view(run) | {"since": run.ordinal}


def _succeeded(tx: Transaction, run: Run) -> set[str]:
    """The paths of steps that have succeeded. Inside a loop, in any row."""
    paths, groups = set(), [run.id]
    while groups:
        found = runs.outline(tx.db, groups)
        paths |= {path for _, path, _, state in found if state == SUCCEEDED}
        groups = [run_id for run_id, _, kind, state in found if kind == "group"]
    return paths


class Mark(Shape):
    id: RunId
    step: Name | None = None
    state: Literal["succeeded"]
    note: FilledText | None = None


@operation("run.mark", "POST /runs/{id}/mark", "operator", Access.WRITE)
def mark(tx: Transaction, request: Mark) -> Any:
    """Records that the work was done some other way. Nothing starts until the run is resumed."""
    run = run_with(tx, request.id)
    step = _step_to_mark(tx, run, request.step) if request.step else run
    if step.reason == APPROVAL:
        return decide(tx, step, True, request.note)
    if step.state not in FINAL:
        raise Conflict(f'"{step.name}" (run {step.id}) is {step.state}; cancel it first, or let it end')
    if step.state == SUCCEEDED:
        raise Conflict(f'"{step.name}" (run {step.id}) has succeeded already')
    if step.started_at is not None and step.attempt:
        runs.add_attempt(tx.db, step.id, {name: getattr(step, name) for name in runs.ATTEMPT_FIELDS})
    touch(tx, step, messages=_signed(tx, f"marked as succeeded (it was {step.state})", request.note))
    transition(tx, Lot.of(step), SUCCEEDED, reason="marked", error=None, started_at=None)
    tx.record("run.marked", runs=[[step.id, step.id]], note=request.note)
    if not step.parent_id:
        expire_later(tx, Lot.of(step), tx.now)
    return run_view(step) | {"root": step.root_id}


def _step_to_mark(tx: Transaction, run: Run, name: str) -> Run:
    plan = tx.definition(run.definition).plan
    if _RUN_ID.fullmatch(name) and (by_id := runs.find(tx.db, int(name))) and by_id.root_id == (run.root_id or run.id):
        return by_id
    found = _runs_of(tx, run, step_named(plan, name))
    if not found:
        raise NotFound(f'"{name}" has no run in run {run.id}; mark the step that holds it, or one before it')
    open_ones = [step for step in found if step.state != SUCCEEDED] or found[:1]
    if len(open_ones) > 1:
        ids = ", ".join(str(step.id) for step in open_ones[:_MOST_NAMED])
        raise Invalid(f'"{name}" is a step of {len(open_ones)} rows; name one by its id: {ids}')
    return open_ones[0]


def _runs_of(tx: Transaction, run: Run, target: Node) -> list[Run]:
    """The latest run of a step below `run`: one for each row that has not succeeded, if it is in a loop."""
    way_down, node = [], target
    while node.parent and node.path != run.path:
        way_down.append(node)
        node = node.parent
    level = [run] if node.path == run.path else []
    for node in reversed(way_down):
        if node.role == "row":
            level = [row for loop in level for row in runs.rows_to_revisit(tx.db, loop.id, 0, 2**62, False, 1000)]
        else:
            level = [step for group in level if (step := runs.latest_child(tx.db, group.id, node.path))]
    return level


class Approval(Shape):
    id: RunId
    step: Name | None = None
    approved: bool = True
    note: FilledText | None = None


@operation("run.approve", "POST /runs/{id}/approve", "operator", Access.WRITE)
def approve(tx: Transaction, request: Approval) -> Any:
    run = run_with(tx, request.id)
    waiting = [one for one in unfinished_tree(tx, run) if one.reason == APPROVAL and request.step in (None, one.name)]
    return decide(tx, only_approval(run, waiting), request.approved, request.note)


def only_approval(run: Run, waiting: list[Run]) -> Run:
    if not waiting:
        raise Conflict(f"run {run.id} waits for no such approval")
    if len(waiting) > 1:
        choices = ", ".join(f"{one.id} ({one.name})" for one in waiting[:_MOST_NAMED])
        raise Conflict(f"run {run.id} waits for several approvals; name one by its id: {choices}")
    return waiting[0]


def decide(tx: Transaction, step: Run, approved: bool, note: str | None) -> Any:
    word = "approved" if approved else "rejected"
    touch(tx, step, messages=_signed(tx, word, note))
    tx.record(f"run.{word}", runs=[[step.id, step.id]], note=note)
    verdict = Verdict(SUCCEEDED) if approved else Verdict(FAILED, word, repeatable=False)
    end_now(tx, step, verdict, result=to_json({"by": tx.actor, "note": note}))
    return run_view(runs.get(tx.db, step.id)) | {"root": step.root_id}


def _signed(tx: Transaction, what: str, note: str | None) -> str:
    return to_json([{"level": "info", "text": f"{what} by {tx.actor}{f': {note}' if note else ''}"}])
