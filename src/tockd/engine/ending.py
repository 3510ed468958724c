"""What follows from the end of an attempt: another attempt, or the run's end and its group's next steps."""

from collections.abc import Sequence

from tockd.engine import pruning
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import Varying, announce, line_up, transition, update
from tockd.model import flow
from tockd.model.outcome import LOST, TIMEOUT, Verdict, retry_delay
from tockd.model.plan import Node
from tockd.model.run import Lot, Run
from tockd.model.states import ABORTED, CANCELLED, RUNNING, SKIPPED, SUCCEEDED, WAITING
from tockd.store import line, runs
from tockd.timing.instants import SECOND
from tockd.wire.framing import to_json

CANCELLED_BY_REQUEST = Verdict(CANCELLED, "cancelled", repeatable=False)
OUT_OF_TIME = Verdict(ABORTED, TIMEOUT, error="it ran out of time")
STOPPED = {CANCELLED: CANCELLED_BY_REQUEST, TIMEOUT: OUT_OF_TIME}


def unusable(why: str) -> Verdict:
    return Verdict(ABORTED, "bad_definition", error=why, repeatable=False)


def end_attempt(tx: Transaction, lot: Lot, verdict: Verdict, times: Varying, cancelled: bool = False) -> None:
    """`times` has the attempt's `started_at`, `ended_at` and any `result`. Only successes come in lots of several."""
    run = lot.run
    attempt = run.attempt + (run.state == WAITING)  # a run claimed ahead spends its attempt only now
    delay = retry_delay(tx.definition(run.definition).node(run.path), run, attempt, verdict)
    if delay is None or (run.parent_id and _group_is_stopping(tx, run.parent_id)):
        finish(tx, lot, verdict, times, attempt=attempt, node=tx.site.node)
        return
    spent = {name: values[0] for name, values in times.items()}
    runs.add_attempt(tx.db, run.id, verdict._asdict() | spent | {"attempt": attempt, "node": tx.site.node})
    due_at = min(tx.now, spent["ended_at"]) + round(delay * SECOND)
    losses = run.losses + (verdict.reason == LOST)
    transition(tx, lot, WAITING, reason="retry", attempt=attempt, losses=losses, due_at=due_at, started_at=None)
    if cancelled:
        finish(tx, lot, CANCELLED_BY_REQUEST)
    else:
        line_up(tx, lot)


def finish(tx: Transaction, lot: Lot, verdict: Verdict, times: Varying | None = None, **changes: object) -> None:
    run = lot.run
    told = {"reason": verdict.reason, "exit_code": verdict.exit_code, "signal": verdict.signal, "error": verdict.error}
    changes |= {name: value for name, value in told.items() if value != getattr(run, name)}
    if verdict.warnings:
        changes["messages"] = to_json([{"level": "warn", "text": text} for text in verdict.warnings])
    transition(tx, lot, verdict.state, times, **changes)
    if run.parent_id:
        _step_ended(tx, runs.get(tx.db, run.parent_id), run, verdict)
    else:
        pruning.expire_later(tx, lot, max(times["ended_at"]) if times else tx.now)


def start_group(tx: Transaction, group: Run, node: Node) -> None:
    timeout_at = runs.get(tx.db, group.parent_id).timeout_at if group.parent_id else None
    if node.step.timeout:
        own = tx.now + round(node.step.timeout * SECOND)
        timeout_at = min(own, timeout_at or own)
        line.add(tx.db, group, group.id, group.id, own, line.TIMEOUT)
        tx.timers_changed = True
    first = flow.begin(node)
    changes = {"attempt": group.attempt + 1, "started_at": tx.now, "timeout_at": timeout_at, "progress": first.marks}
    transition(tx, Lot.of(group), RUNNING, None, reason=None, stopping=None, **changes)
    _start_steps(tx, group, first.start)


def _step_ended(tx: Transaction, group: Run, step: Run, verdict: Verdict) -> None:
    definition = tx.definition(group.definition)
    if definition.fault:
        if not runs.unfinished_children(tx.db, group.id):
            _end_group(tx, group, unusable(definition.fault))
        return
    node, stopping = definition.node(group.path), group.stopping
    if verdict.reason == TIMEOUT and not stopping and group.timeout_at and group.timeout_at <= tx.now:
        stopping = TIMEOUT  # the worker, which was given the group's time left, was quicker than the alarm
    mark = flow.mark_for(verdict.state, verdict.repeatable)
    moved = flow.advance(node, group.progress or "", definition.node(step.path), mark, stopping is not None)
    update(tx, Lot.of(group), progress=moved.marks, stopping=stopping)
    _start_steps(tx, group, moved.start)
    if moved.skip:
        _skip_steps(tx, group, moved.skip, stopping or "earlier_step_failed")
    if moved.finished:
        own = flow.group_verdict(node, moved.marks)
        if stopping and (own.state != SUCCEEDED or flow.PASSED_OVER in moved.marks):
            own = STOPPED[stopping]._replace(repeatable=own.repeatable and stopping == TIMEOUT)
        _end_group(tx, group, own)


def _end_group(tx: Transaction, group: Run, verdict: Verdict) -> None:
    if group.timeout_at:
        line.drop(tx.db, [group.id])
    end_attempt(tx, Lot.of(group), verdict, {"started_at": [group.started_at], "ended_at": [tx.now]})


def _group_is_stopping(tx: Transaction, group_id: int) -> bool:
    group = runs.get(tx.db, group_id)
    return bool(group.stopping or (group.timeout_at and group.timeout_at <= tx.now))


def _start_steps(tx: Transaction, group: Run, nodes: Sequence[Node]) -> None:
    for node, run_id in zip(nodes, tx.db.new_ids(len(nodes)) if nodes else (), strict=True):
        lot = Lot.of(_step_of(tx, group, node, run_id))
        runs.insert(tx.db, lot.run, {"id": lot.ids})
        announce(tx, lot)
        line_up(tx, lot)


def _skip_steps(tx: Transaction, group: Run, nodes: Sequence[Node], reason: str) -> None:
    ids = tx.db.new_ids(len(nodes))
    like = _step_of(tx, group, nodes[0], ids[0])
    like.state, like.reason, like.ended_at, like.queue = SKIPPED, reason, tx.now, None
    varying = {name: [getattr(node, name) for node in nodes] for name in ("path", "name", "kind")}
    runs.insert(tx.db, like, {"id": ids, **varying})
    announce(tx, Lot(like, ids))


def _step_of(tx: Transaction, group: Run, node: Node, run_id: int) -> Run:
    return Run(
        id=run_id,
        kind=node.kind,
        definition=group.definition,
        path=node.path,
        date=group.date,
        due_at=min(group.due_at, tx.now),  # so that work which has begun goes before work that came later
        owner=group.owner,
        created_by=group.created_by,
        created_at=tx.now,
        name=node.name,
        queue=node.queue,
        priority=group.priority if node.step.priority is None else node.step.priority,
        parent_id=group.id,
        root_id=group.root_id or group.id,
        job=group.job,
        params=group.params,
        scheduled_at=group.scheduled_at,
        timeout_at=group.timeout_at,
    )
