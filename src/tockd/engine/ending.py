"""What follows from the end of an attempt: another attempt, or the run's end and its group's next steps."""

from tockd.engine import loops, pruning
from tockd.engine.assigning import let_go
from tockd.engine.steps import skip_steps, start_steps
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import Varying, line_up, transition, update
from tockd.model import flow
from tockd.model.flow import Advance, Loop
from tockd.model.node import Node
from tockd.model.outcome import LOST, TIMEOUT, Verdict, retry_delay
from tockd.model.run import PAST_QUEUE, Lot, Run
from tockd.model.states import ABORTED, CANCELLED, FAILED, RUNNING, SKIPPED, SUCCEEDED, WAITING
from tockd.store import batches, line, row_pages, runs
from tockd.timing.instants import SECOND
from tockd.wire.framing import to_json

CANCELLED_BY_REQUEST = Verdict(CANCELLED, "cancelled", repeatable=False)
OUT_OF_TIME = Verdict(ABORTED, TIMEOUT, error="it ran out of time")
LEASE_RAN_OUT = Verdict(ABORTED, LOST, error="its lease ran out before it was acknowledged")
STOPPED = {CANCELLED: CANCELLED_BY_REQUEST, TIMEOUT: OUT_OF_TIME}


def unusable(why: str) -> Verdict:
    return Verdict(ABORTED, "bad_definition", error=why, repeatable=False)


def end_attempt(tx: Transaction, lot: Lot, verdict: Verdict, times: Varying, cancelled: bool = False) -> None:
    """`times` has the attempt's `started_at`, `ended_at` and any `result`. Only successes come in lots of several."""
    run = lot.run
    attempt = run.attempt + (run.state == WAITING)  # a run claimed ahead spends its attempt only now
    node = tx.definition(run.definition).node(run.path)
    ran_on = run.node if run.state == RUNNING and (run.node or tx.site.home_id) else tx.site.node
    delay = retry_delay(node, run, attempt, verdict)
    if run.kind == "message" and node.retry and attempt - run.resumed_at_attempt > node.retry.times:
        delay = None  # its failures and its lost leases draw on one allowance
    if delay is None or (run.parent_id and _group_is_stopping(tx, run.parent_id)):
        finish(tx, lot, verdict, times, attempt=attempt, node=ran_on)
        return
    _drop_alarm(tx, run)
    spent = {name: values[0] for name, values in times.items()}
    runs.add_attempt(tx.db, run.id, verdict._asdict() | spent | {"attempt": attempt, "node": ran_on})
    due_at = min(tx.now, spent["ended_at"]) + round(delay * SECOND)
    counts = {"attempt": attempt, "losses": run.losses + (verdict.reason == LOST)}
    counts["forced"] = (run.forced or 0) & PAST_QUEUE
    transition(tx, lot, WAITING, None, reason="retry", due_at=due_at, started_at=None, resuming=None, **counts)
    if cancelled:
        finish(tx, lot, CANCELLED_BY_REQUEST)
    else:
        line_up(tx, lot)


def end_now(tx: Transaction, run: Run, verdict: Verdict, **values: str | None) -> None:
    """Ends the attempt of a run that no worker has. `values` may be its `result` and `output`."""
    times = {"started_at": run.started_at or tx.now, "ended_at": tx.now, **values}
    end_attempt(tx, Lot.of(run), verdict, {name: [value] for name, value in times.items() if value is not None})


def finish(tx: Transaction, lot: Lot, verdict: Verdict, times: Varying | None = None, **changes: object) -> None:
    run = lot.run
    _drop_alarm(tx, run)
    messages = [{"level": "warn", "text": text} for text in verdict.warnings]
    if (node := tx.definition(run.definition).node(run.path)).admission or run.holding:
        verdict, faults = let_go(tx, run, node, verdict)
        messages += [{"level": "error", "text": fault} for fault in faults]
        changes["holding"] = None
    told = {"reason": verdict.reason, "exit_code": verdict.exit_code, "signal": verdict.signal, "error": verdict.error}
    changes |= {name: value for name, value in told.items() if value != getattr(run, name)}
    if messages:
        changes["messages"] = to_json(messages)
    transition(tx, lot, verdict.state, times, **changes)
    if run.parent_id:
        _step_ended(tx, runs.get(tx.db, run.parent_id), run, verdict)
        return
    pruning.expire_later(tx, lot, max(times["ended_at"]) if times else tx.now)
    step = runs.find(tx.db, run.triggered_by) if run.triggered_by else None
    if step and step.state == RUNNING and step.progress == str(run.id):
        if step.kind == "message" and run.state == SUCCEEDED and _has_flush_to_come(tx, run):
            line.add(tx.db, step, step.id, step.id, tx.now, line.for_flush(run.batch_id or 0))
        else:
            triggered_run_ended(tx, step, run, verdict.repeatable)


def _has_flush_to_come(tx: Transaction, run: Run) -> bool:
    batch = batches.find(tx.db, run.batch_id) if run.batch_id else None
    return bool(batch and batch.flush and not batch.ended_at)


def triggered_run_ended(tx: Transaction, step: Run, run: Run, repeatable: bool = True) -> None:
    if run.state == SUCCEEDED:
        verdict = Verdict(SUCCEEDED)
    elif run.state == SKIPPED:
        verdict = Verdict(SKIPPED, run.reason, repeatable=False)
    elif step.stopping:
        verdict = STOPPED[step.stopping]
    else:
        if step.kind == "message" and run.state != CANCELLED:  # a lost message comes again, unless its job forbids it
            repeatable = repeatable or tx.definition(run.definition).job.on_lost != "abort"
        verdict = Verdict(FAILED, "run_failed", error=f'run {run.id} of "{run.job}" {run.state}', repeatable=repeatable)
    end_now(tx, step, verdict, result=to_json({"run": run.id}))


def move_on(tx: Transaction, group: Run, node: Node, moved: Advance, params: str | None = None) -> None:
    """Does what `flow` has decided for a group whose marks are saved."""
    start_steps(tx, group, moved.start, params)
    if moved.skip:
        cause = "earlier_step_failed" if flow.first_broken(node, moved.marks) else "earlier_step_skipped"
        skip_steps(tx, group, moved.skip, group.stopping or cause)
    if moved.finished:
        verdict = flow.group_verdict(node, moved.marks)
        values: dict[str, str | None] = {}
        # A step that is made of parts shows the outcome of the part that matters.
        if (part := node.body and (flow.first_broken(node, moved.marks) or node.body)) and verdict.state != SKIPPED:
            verdict, values = _outcome_of_part(tx, group, node, part, verdict)
        end_now(tx, group, _unless_stopped(group, verdict, flow.was_cut_short(node, moved.marks)), **values)


def end_loop_if_over(tx: Transaction, run: Run, loop: Loop) -> None:
    if not loop.active:
        result = to_json({"rows": row_pages.count(tx.db, run.parent_id or 0), "failed": loop.broken})
        end_now(tx, run, _unless_stopped(run, loop.verdict(), loop.has_more), result=result)


def _step_ended(tx: Transaction, group: Run, step: Run, verdict: Verdict) -> None:
    definition = tx.definition(group.definition)
    if definition.fault:
        if not runs.unfinished_children(tx.db, group.id):
            end_now(tx, group, unusable(definition.fault))
        return
    node, ended, stopping = definition.node(group.path), definition.node(step.path), group.stopping
    if verdict.reason == TIMEOUT and not stopping and group.timeout_at and group.timeout_at <= tx.now:
        stopping = TIMEOUT  # the worker, which was given the group's time left, was quicker than the alarm
    if verdict.state == CANCELLED and node.body and ended.role != "always":
        stopping = CANCELLED  # to cancel a part is to cancel the step
    if stopping != group.stopping:
        update(tx, Lot.of(group), stopping=stopping)
    mark = flow.mark_for(ended, verdict.state, verdict.repeatable)
    if node.action == "loop":
        loop = Loop.parse(group.progress)
        wanted = loop.row_ended(node.parallel or 1, mark, had_started=step.attempt > step.resumed_at_attempt)
        loops.add_rows(tx, group, node, loop, 0 if stopping else wanted)
        end_loop_if_over(tx, group, loop)
    else:
        moved = flow.advance(node, group.progress or "", ended, mark, stopping)
        update(tx, Lot.of(group), progress=moved.marks)
        move_on(tx, group, node, moved)


def _outcome_of_part(
    tx: Transaction, group: Run, node: Node, part: Node, verdict: Verdict
) -> tuple[Verdict, dict[str, str | None]]:
    if not (run := runs.latest_child(tx.db, group.id, part.path)):
        return verdict, {}
    body = run if part is node.body else node.body and runs.latest_child(tx.db, group.id, node.body.path)
    if part.role == "always":
        verdict = verdict._replace(error=f"always: {run.error}")
    elif not part.allow_failure or run.state == SUCCEEDED:
        verdict = Verdict(run.state, run.reason, run.exit_code, run.signal, run.error, (), verdict.repeatable)
    return verdict, {"result": body.result, "output": body.output} if body else {}


def _unless_stopped(group: Run, verdict: Verdict, cut_short: bool) -> Verdict:
    if group.stopping and (cut_short or verdict.state not in (SUCCEEDED, SKIPPED)):
        return STOPPED[group.stopping]._replace(repeatable=verdict.repeatable and group.stopping == TIMEOUT)
    return verdict


def _drop_alarm(tx: Transaction, run: Run) -> None:
    if run.timeout_at and run.kind != "action":
        line.drop(tx.db, [run.id])


def _group_is_stopping(tx: Transaction, group_id: int) -> bool:
    group = runs.get(tx.db, group_id)
    return bool(group.stopping or (group.timeout_at and group.timeout_at <= tx.now))
