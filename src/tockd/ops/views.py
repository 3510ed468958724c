"""Runs as users see them."""

import json
from typing import Any

from tockd.engine.transaction import Transaction
from tockd.engine.vault import Vault
from tockd.model import flow
from tockd.model.node import Node, is_part
from tockd.model.notes import parse_notes
from tockd.model.outcome import WHEN
from tockd.model.run import Run
from tockd.model.states import FINAL, RUNNING, SKIPPED, SUCCEEDED, WAITING
from tockd.ops.reasons import reasons_of
from tockd.store import claims, runs
from tockd.timing.instants import to_rfc3339
from tockd.worker.files import WorkerFiles
from tockd.worker.notebook import read_progress

View = dict[str, Any]

# Of a longer loop, the rows that have not succeeded come first.
MAX_ROWS_SHOWN = 1000
_LEAST_ROWS_SHOWN = 3


def time_view(instant: int | None) -> str | None:
    return None if instant is None else to_rfc3339(instant)


def run_view(run: Run) -> View:
    notes = parse_notes(run.notes)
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
        "messages": notes.get("messages", []) + (_parsed(run.messages) or []),
        "data": notes.get("data", {}),
        "progress": notes.get("progress"),
        "batch": run.batch_id,
        "key": run.key and run.key.rpartition("\t")[2],  # a message's is stored with its queue
        "parent": run.parent_id,
        "owner": run.owner,
        "revision": run.revision,
    }


def part_of(run: Run) -> str | None:
    """Which part of its step a run is, if it is one."""
    return run.path.rpartition("@")[2] if is_part(run.path) else None


def full_view(tx: Transaction, run: Run) -> View:
    return _Tree(tx).view(run) | _origin(tx, run)


def own_view(tx: Transaction, run: Run) -> View:
    """All but its steps."""
    return _step_view(tx, run, tx.definition(run.definition).node(run.path)) | _origin(tx, run)


def step_runs(tx: Transaction, group: Run, node: Node) -> list[tuple[Node, Run | None]]:
    """Steps get their runs as they start, and new ones in each attempt of their group."""
    latest = {step.path: step for step in runs.children(tx.db, group.id)}
    return [
        (child, None if mark in (flow.PENDING, flow.ELIGIBLE) and group.state not in FINAL else latest.get(child.path))
        for child, mark in zip(node.children, _marks(group, node), strict=True)
    ]


def _marks(group: Run, node: Node) -> str:
    fits = group.progress and len(group.progress) == len(node.children)
    return group.progress if group.progress and fits else flow.PENDING * len(node.children)


def _step_view(tx: Transaction, run: Run, node: Node) -> View:
    view: View = run_view(run) | {"action": node.step.summary, "waiting_for": waiting_for(tx, run), "steps": []}
    view |= {"attempts": _attempts(tx, run), "output": _parsed(run.output)}
    if run.state == RUNNING and run.kind == "action":
        view["progress"] = _progress_now(tx, run)
    if node.role == "row":
        view["row"] = run.seen.get("row")
    return view


def _origin(tx: Transaction, run: Run) -> View:
    definition = tx.definition(run.definition)
    folder = definition.node(run.path).settings.dirs[-1:]
    return {
        "dir": folder[0] if folder and isinstance(folder[0], str) else None,
        "source": definition.origin.source,
        "context": definition.job.context,
        "params": _parsed(run.params) or {},
        "args": _parsed(run.input),
        "trigger": _parsed(run.payload),
        "triggered_by": run.triggered_by,
        "node": run.node,
        "created_by": run.created_by,
        "changed_by": run.changed_by,
        "changed_at": time_view(run.changed_at),
        "rerun_of": run.rerun_of,
        "meta": _parsed(run.meta),
    }


class _Tree:
    """A run with its steps as the user wrote them: the parts that tockd adds show only where they matter."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._rows_left = MAX_ROWS_SHOWN

    def view(self, run: Run) -> View:
        node = self._tx.definition(run.definition).node(run.path)
        view = _step_view(self._tx, run, node)
        if node.action == "loop":
            self._add_rows(view, run)
        elif node.children:
            self._add_steps(view, run, node)
        return view

    def _add_steps(self, view: View, run: Run, node: Node) -> None:
        for (child, step), mark in zip(step_runs(self._tx, run, node), _marks(run, node), strict=True):
            if not step and mark in (flow.PENDING, flow.ELIGIBLE):
                view["steps"] += [] if run.state in FINAL else _coming_views(run, child)
            elif step and child.role == "step":
                view["steps"].append(self.view(step))
            elif step and mark != flow.PASSED_OVER:
                _merge_part(view, child, self.view(step))

    def _add_rows(self, view: View, run: Run) -> None:
        db, loop, counts = self._tx.db, flow.Loop.parse(run.progress), runs.child_counts(self._tx.db, run.id)
        view["rows"] = {"total": loop.total, **counts}
        room = max(self._rows_left, _LEAST_ROWS_SHOWN)
        rows = runs.rows_to_revisit(db, run.id, 0, 2**62, False, room) if loop.made > room else []
        shown = {row.id: row for row in (*rows, *runs.children(db, run.id, 0, room))}
        rows = list(shown.values())[:room] if rows else sorted(shown.values(), key=lambda row: row.id)
        self._rows_left -= len(rows)
        view["steps"] = [self.view(row) for row in rows]


def _progress_now(tx: Transaction, run: Run) -> View | None:
    """Straight from its worker's notebook, so that progress costs the store nothing."""
    for claim in claims.of_home(tx.db, tx.site.home_id):
        if run.id in claim.ids:
            notebook = WorkerFiles(tx.site.home.workers, claim.worker).notes
            progress = read_progress(notebook, run.id, None)
            if progress and progress["text"]:
                vault = Vault(tx.site.sealer)  # the site's own belongs to the engine's thread
                vault.refresh(tx.db)
                return read_progress(notebook, run.id, vault.masker)
            return progress
    return None


def _merge_part(view: View, node: Node, part: View) -> None:
    if node.role == "body":
        view |= {key: part[key] for key in ("rows", "attempts", "progress") if part.get(key)}
        view["attempt"] = max(view["attempt"], part["attempt"])
        view["messages"] += part["messages"]
        view["data"] |= part["data"]
        view["waiting_for"] = part["waiting_for"]
    if node.role in ("body", "on_failure", "always"):
        view["steps"] += [step | {"handler": node.role} if node.role != "body" else step for step in part["steps"]]
    elif part["state"] not in (SUCCEEDED, SKIPPED) and part["reason"] != WHEN:
        view["steps"].append(part | {"name": "foreach" if node.role == "source" else "when"})


def _coming_views(group: Run, node: Node) -> list[View]:
    if node.role in ("on_failure", "row"):
        return []
    inner = [view for child in node.children for view in _coming_views(group, child)]
    if node.role != "step":
        return inner
    known = {"name": node.name, "job": group.job, "kind": node.kind, "state": WAITING, "attempt": 0, "date": group.date}
    extras: View = {"messages": [], "data": {}, "action": node.step.summary, "waiting_for": None, "attempts": []}
    return [dict.fromkeys(run_view(group)) | known | extras | {"steps": inner}]


def _attempts(tx: Transaction, run: Run) -> list[View]:
    attempts = runs.earlier_attempts(tx.db, run.id) if run.attempt > (run.started_at is not None) else []
    if run.started_at is not None and run.attempt:
        attempts.append({name: getattr(run, name) for name in runs.ATTEMPT_FIELDS})
    return [attempt | {name: time_view(attempt[name]) for name in ("started_at", "ended_at")} for attempt in attempts]


def waiting_for(tx: Transaction, run: Run) -> str | None:
    """The first reason, as `tockd why` gives it."""
    reason = next(iter(reasons_of(tx, run)), None)
    if reason is None:
        return None
    return f"{reason.text}: {reason.fix}" if reason.kind in ("held", "approval", "pause") else reason.text


def _parsed(text: str | None) -> Any:
    return None if text is None else json.loads(text)
