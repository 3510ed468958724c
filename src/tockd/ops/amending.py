"""Changing a run under its own id, for the operations that do: see `revising` and `reworking`."""

from typing import Any

from tockd.engine.creating import draft
from tockd.engine.starting import APPROVAL
from tockd.engine.steps import reopen
from tockd.engine.stopping import stop
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import leave_line, line_up, make_way, touch, transition, update
from tockd.model.definition import Definition
from tockd.model.fields import Shape
from tockd.model.identity import RANK
from tockd.model.run import Lot, Run
from tockd.model.states import CANCELLED, FINAL, HELD, RUNNING, WAITING, State
from tockd.ops.access import require_owner
from tockd.store import definitions
from tockd.store.jobs import StoredJob
from tockd.wire.errors import Conflict, Forbidden

_FROM_DEFINITION = ("kind", "definition", "name", "queue", "params", "meta")


def require_rewriter(tx: Transaction, found: Run | StoredJob, noun: str) -> None:
    if RANK[tx.caller.role] < RANK["author"]:
        raise Forbidden(f"to rewrite a {noun} needs the role author, and {tx.actor} has the role {tx.caller.role}")
    require_owner(tx, found, f"rewrite {noun} {found.id}")


def require_revision(found: Run | StoredJob, revision: int | None, noun: str) -> None:
    if revision not in (None, found.revision):
        raise Conflict(f"{noun} {found.id} has been changed by {found.changed_by} since revision {revision}")


def is_under_way(run: Run) -> bool:
    return run.state not in FINAL and (run.state == RUNNING or run.reason == APPROVAL)


def has_begun(run: Run) -> bool:
    """It may be between two attempts."""
    return is_under_way(run) or (run.state not in FINAL and run.attempt > run.resumed_at_attempt)


def record_edit(tx: Transaction, run: Run, request: Shape) -> None:
    tx.record("run.edited", runs=[[run.id, run.id]], changed=sorted(request.model_fields_set - {"id", "revision"}))


def sharing_named(definition: Definition) -> dict[str, Any]:
    """A new definition that is silent on them leaves the group and the mode as they are."""
    named = {"owner_group": definition.job.group, "mode": definition.job.mode}
    return {column: value for column, value in named.items() if value is not None}


def amend(
    tx: Transaction,
    run: Run,
    changes: dict[str, Any],
    state: State | None = None,
    definition: Definition | None = None,
    by_hand: bool = True,
) -> None:
    """For a run that is not under way, and a `definition` that is stored.

    One that has ended starts afresh if `state` is held or waiting. Unless `by_hand`, it stays its schedule's own.
    """
    if run.state in FINAL and state in (HELD, WAITING):
        reopen(tx, run, "", resuming=None, progress=None, timeout_at=None, driver_id=None)
    if definition:
        changes = _taken_from(tx, run, definition) | changes
    if run.state == WAITING and not leave_line(tx, run):
        raise Conflict(f"run {run.id} is about to start")
    if by_hand:
        touch(tx, run, **changes)
    else:
        update(tx, Lot.of(run), **changes)
    if run.state in FINAL:
        return
    if state and state not in (run.state, CANCELLED):
        transition(tx, Lot.of(run), state)
    make_way(tx, run)
    if run.state == WAITING:
        line_up(tx, Lot.of(run))
    if state == CANCELLED:
        stop(tx, run, CANCELLED)


def _taken_from(tx: Transaction, run: Run, definition: Definition) -> dict[str, Any]:
    params = {name: text for name, text in run.param_texts().items() if name in definition.job.params}
    fresh = draft(tx, definition, params)
    changes = {name: getattr(fresh, name) for name in _FROM_DEFINITION} | {"progress": None, "resuming": None}
    if any(one.job.priority is not None for one in (definition, tx.definition(run.definition))):
        changes["priority"] = fresh.priority  # otherwise one that an operator gave stays
    definitions.add_later_use(tx.db, definition.digest, run.id)
    return changes | sharing_named(definition)
