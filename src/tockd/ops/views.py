"""Runs as users see them."""

import json
from typing import Any

from tockd.engine.transaction import Transaction
from tockd.model import flow
from tockd.model.plan import Node
from tockd.model.run import Run
from tockd.model.states import FINAL, HELD, RUNNING, WAITING
from tockd.store import line, queues, runs
from tockd.timing.instants import to_rfc3339

View = dict[str, Any]


def time_view(instant: int | None) -> str | None:
    return None if instant is None else to_rfc3339(instant)


def run_view(run: Run) -> View:
    return {
        "id": run.id,
        "name": run.name,
        "job": run.job,
        "kind": run.kind,
        "state": run.state,
        "reason": run.reason,
        "exit_code": run.exit_code,
        "signal": run.signal,
        "attempt": run.attempt,
        "queue": run.queue,
        "priority": run.priority,
        "date": run.date,
        "scheduled_at": time_view(run.scheduled_at),
        "created_at": time_view(run.created_at),
        "due_at": time_view(run.due_at),
        "started_at": time_view(run.started_at),
        "ended_at": time_view(run.ended_at),
        "result": _parsed(run.result),
        "error": run.error,
        "messages": _parsed(run.messages) or [],
        "key": run.key,
        "parent": run.parent_id,
        "owner": run.owner,
        "revision": run.revision,
    }


def full_view(tx: Transaction, run: Run) -> View:
    node = tx.definition(run.definition).node(run.path)
    return _tree_view(tx, run, node) | {
        "dir": node.settings.dir,
        "params": _parsed(run.params) or {},
        "args": _parsed(run.input),
        "node": run.node,
        "created_by": run.created_by,
        "changed_by": run.changed_by,
        "changed_at": time_view(run.changed_at),
        "rerun_of": run.rerun_of,
        "meta": _parsed(run.meta),
    }


def _tree_view(tx: Transaction, run: Run, node: Node) -> View:
    steps = []
    if node.children:
        # Steps get their rows as they start, and new ones in each attempt of their group.
        latest = {step.path: step for step in runs.children(tx.db, run.id)}
        for child, mark in zip(node.children, run.progress or flow.PENDING * len(node.children), strict=True):
            if mark != flow.PENDING:
                steps.append(_tree_view(tx, latest[child.path], child))
            elif run.state not in FINAL:
                steps.append(_coming_view(run, child))
    extras = {"action": node.step.summary, "waiting_for": waiting_for(tx, run), "attempts": _attempts(tx, run)}
    return run_view(run) | extras | {"steps": steps}


def _coming_view(group: Run, node: Node) -> View:
    known = {"name": node.name, "job": group.job, "kind": node.kind, "state": WAITING, "attempt": 0, "date": group.date}
    extras: View = {"messages": [], "action": node.step.summary, "waiting_for": None, "attempts": []}
    steps = [_coming_view(group, child) for child in node.children]
    return dict.fromkeys(run_view(group)) | known | extras | {"steps": steps}


def _attempts(tx: Transaction, run: Run) -> list[View]:
    attempts = runs.earlier_attempts(tx.db, run.id) if run.attempt > (run.started_at is not None) else []
    if run.started_at is not None:
        attempts.append({name: getattr(run, name) for name in runs.ATTEMPT_FIELDS})
    return [attempt | {name: time_view(attempt[name]) for name in ("started_at", "ended_at")} for attempt in attempts]


def waiting_for(tx: Transaction, run: Run) -> str | None:
    if run.state in FINAL or run.state == RUNNING:
        return None
    if run.state == HELD:
        return f"someone to release it: tockd release {run.id}"
    if run.due_at > tx.now:
        return f"{'its next attempt' if run.attempt else 'its time'}, {to_rfc3339(run.due_at)}"
    entry = line.holding(tx.db, run.id)
    if entry and run.job_id and entry[2] == line.after_job(run.job_id):
        return f"run {runs.in_the_way_of(tx.db, run)} of the same job to end"
    if entry and run.queue:
        switches = queues.get(tx.db, run.queue)
        limit = switches.limit or tx.site.settings.queue_limit(run.queue)
        if switches.paused:
            return f'the queue "{run.queue}", which is paused: tockd queue unpause {run.queue}'
        if limit and runs.running_in_queue(tx.db, run.queue) >= limit:
            return f'room in the queue "{run.queue}", whose limit is {limit}'
    return "a scheduler with a free slot"


def _parsed(text: str | None) -> Any:
    return None if text is None else json.loads(text)
