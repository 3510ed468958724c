"""One level of a run, with its graph. Unlike `run.show`, it costs little however large the run is."""

from collections import Counter
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.reading import log_size
from tockd.engine.rights import whole_run
from tockd.engine.starting import APPROVAL
from tockd.engine.transaction import Transaction
from tockd.model import flow
from tockd.model.fields import RunId
from tockd.model.node import Node, is_part
from tockd.model.run import Run
from tockd.model.states import FINAL, SKIPPED, SUCCEEDED, WAITING, State
from tockd.ops.access import may_see, no_such_run
from tockd.ops.inspecting import OneRun
from tockd.ops.lookup import run_with
from tockd.ops.registry import operation
from tockd.ops.sharing import sharing_view
from tockd.ops.views import View, own_view, step_runs, time_view
from tockd.store import jobs, outlines, runs
from tockd.store.connection import Access

# What an operator wants to see first.
URGENCY: tuple[State, ...] = ("failed", "aborted", "running", "held", "waiting", "cancelled", "succeeded", "skipped")
ROWS_IN_PAGE = 50
_PART_NAMES = {"source": "foreach", "gate": "when", "context": "when"}


class Outline(OneRun):
    step: RunId | None = None  # the step to give as `focus`; without it, the most pressing
    state: State | None = None  # these two choose among a loop's rows
    skip: Annotated[int, Field(ge=0, lt=2**31)] = 0


@operation("run.outline", "GET /runs/{id}/outline", "viewer", Access.READ)
def outline(tx: Transaction, request: Outline) -> Any:
    """A run, its own `steps` with the places of those that each `needs`, a page of its `rows`, and one step in full."""
    run = run_with(tx, request.id)
    level, whole = _Level(tx, request), whole_run(tx, run)
    level.add_inside(run, _node_of(tx, run), [], None)
    chosen = run_with(tx, request.step) if request.step else run
    if (chosen.root_id or chosen.id) != whole.id:
        raise no_such_run(chosen.id)
    job = jobs.find(tx.db, whole.job) if whole.job else None
    job = job if job and may_see(tx, job) else None
    return own_view(tx, run) | sharing_view(whole) | {
        "steps": level.steps,
        "rows": level.rows,
        "skip": request.skip,
        "focus": _focus_view(tx, level.most_pressing(chosen)),
        "trail": [{"id": one.id, "name": _name_of(one)} for one in _above(tx, run)],
        "root": {"id": whole.id, "state": whole.state},
        "is_stored": job is not None,
        "job_has_changed": bool(job and job.definition != whole.definition),
    }  # fmt: skip


class _Level:
    def __init__(self, tx: Transaction, request: Outline) -> None:
        self._tx, self._request = tx, request
        self.steps: list[View] = []
        self.rows: View | None = None
        self._children: dict[int, list[tuple[Node, Run | None]]] = {}
        self._unsucceeded: dict[int, list[tuple[int, State]]] = {}

    def add_inside(self, group: Run | None, node: Node, after: list[int], handler: str | None) -> list[int]:
        """Returns the places of the last steps, which whatever follows needs."""
        if node.action == "loop":
            self.rows = self._rows_of(group) if group else None
            return [self._add(group, node, after, handler)]
        pairs = self._steps_of(group) if group else [(child, None) for child in node.children]
        if node.action == "steps":
            first = len(self.steps)
            for child, run in pairs:
                self._add(run, child, [first + index for index in child.needs] or after, handler)
            return [first + child.index for child in node.children if not child.followers]
        for part, run in pairs:
            has_run = run is not None and run.state != SKIPPED
            if part.role == "on_failure" and not has_run:
                continue
            if part.role in _PART_NAMES:
                after = (
                    [self._add(run, part, after, handler)] if run and run.state not in (SUCCEEDED, SKIPPED) else after
                )
            elif part.children:
                after = self.add_inside(run, part, after, handler if part.role == "body" else part.role)
            else:
                after = [self._add(run, part, after, handler)]
        return after

    def _add(self, run: Run | None, node: Node, needs: list[int], handler: str | None) -> int:
        known = {"name": _PART_NAMES.get(node.role, node.name), "needs": needs, "handler": handler}
        self.steps.append(_brief(run) | known | {"has_inside": bool(node.step.steps or node.step.foreach)})
        return len(self.steps) - 1

    def _steps_of(self, group: Run) -> list[tuple[Node, Run | None]]:
        if group.id not in self._children:
            self._children[group.id] = step_runs(self._tx, group, _node_of(self._tx, group))
        return self._children[group.id]

    def _pressing_rows(self, loop: Run) -> list[tuple[int, State]]:
        if loop.id not in self._unsucceeded:
            found = outlines.rows_not_succeeded(self._tx.db, loop.id)
            self._unsucceeded[loop.id] = sorted(found, key=lambda row: URGENCY.index(row[1]))
        return self._unsucceeded[loop.id]

    def _rows_of(self, loop: Run) -> View:
        db, wanted, skip = self._tx.db, self._request.state, self._request.skip
        pressing = self._pressing_rows(loop)
        counts = Counter(state for _, state in pressing)
        counts[SUCCEEDED] = outlines.count_rows(db, loop.id) - len(pressing)
        matching = [run_id for run_id, state in pressing if wanted in (None, state)]
        ids = matching[skip : skip + ROWS_IN_PAGE]
        if wanted in (None, SUCCEEDED):
            ids += outlines.rows_succeeded(db, loop.id, max(0, skip - len(matching)), ROWS_IN_PAGE - len(ids))
        by_id = {row.id: row for row in runs.get_many(db, ids)}
        has_steps = bool(_node_of(self._tx, loop).step.steps)
        return {
            "total": max(flow.Loop.parse(loop.progress).total, counts.total()),
            "counts": {state: counts[state] for state in URGENCY if counts[state]},
            "page": [_brief(by_id[one]) | {"row": by_id[one].seen.get("row"), "has_inside": has_steps} for one in ids],
        }

    def most_pressing(self, run: Run) -> Run:
        while run.kind == "group":
            if _node_of(self._tx, run).action == "loop":
                pressing = [run_id for run_id, state in self._pressing_rows(run)[:1] if state != SKIPPED]
                inner = runs.get_many(self._tx.db, pressing) or runs.children(self._tx.db, run.id, 0, 1)
            else:
                begun = [(node, step) for node, step in self._steps_of(run) if step]
                inner = [step for node, step in begun if not (node.allow_failure and step.state in FINAL)]
                inner = inner or [step for _, step in begun]
            if not inner:
                break
            run = min(inner, key=precedence)
        return run


def precedence(run: Run) -> tuple[bool, int, bool, int]:
    """An approval, the first that failed, or the last that succeeded and was no mere clean-up."""
    order = -(run.ended_at or 0) if run.state == SUCCEEDED else run.id
    return run.reason != APPROVAL or run.state in FINAL, URGENCY.index(run.state), run.path.endswith("/@always"), order


def _brief(run: Run | None) -> View:
    """Without a run, of a step that has not been reached."""
    view: View = {
        name: run and getattr(run, name) for name in ("id", "name", "attempt", "reason", "exit_code", "error")
    }
    times = {name: run and time_view(getattr(run, name)) for name in ("started_at", "ended_at")}
    return view | times | {"state": run.state if run else WAITING}


def _focus_view(tx: Transaction, run: Run) -> View:
    """`step` is what the user wrote, which may be made of parts; `within` holds every run above."""
    above = _above(tx, run, with_parts=True)
    step = next(one for one in (run, *reversed(above)) if not is_part(one.path))
    attempts = range(1, run.attempt + 1) if run.kind == "action" else ()
    return own_view(tx, run) | {
        "step": {"id": step.id, "state": step.state, "path": step.path},
        "within": [one.id for one in above],
        "log_sizes": [log_size(tx, run.id, attempt) for attempt in attempts],
    }


def _above(tx: Transaction, run: Run, with_parts: bool = False) -> list[Run]:
    found: list[Run] = []
    while run.parent_id:
        found.insert(0, run := runs.get(tx.db, run.parent_id))
    return [one for one in found if with_parts or not is_part(one.path)]


def _name_of(run: Run) -> str | None:
    return f"row #{run.id}" if run.path.endswith("/@row") else run.name


def _node_of(tx: Transaction, run: Run) -> Node:
    return tx.definition(run.definition).node(run.path)
