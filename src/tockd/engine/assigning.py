"""Changes variables: all of a list of assignments or none, and what a run takes at its start and gives back."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tockd.engine.rights import require_variable
from tockd.engine.scope import Scope
from tockd.engine.transaction import Transaction
from tockd.engine.variable_values import value_of
from tockd.engine.waking import CHANGE, LOCK, VARIABLE
from tockd.model import site_variables
from tockd.model.modes import Right
from tockd.model.node import Node
from tockd.model.outcome import Verdict
from tockd.model.run import Run
from tockd.model.states import CANCELLED, FAILED, SKIPPED, SUCCEEDED
from tockd.model.variables import BEFORE, EXIT_CODE, EXITED_WITH, SIGNAL, Term, Value, typed
from tockd.store import runs, variables
from tockd.wire.errors import Error, Invalid

Change = tuple[Term, Value | None, Value]  # with the value before and after


def filled(scope: Scope, terms: Iterable[list[Any]], awaited: bool = False) -> list[Term]:
    found = [
        Term(name, sign, value if isinstance(value, int | str) else typed(scope.fill(value)))
        for name, sign, value in terms
    ]
    for term in found:
        require_variable(scope._tx, scope.run.owner, term.name, Right.READ if awaited else Right.OPERATE)
    try:
        return [term.awaitable() for term in found] if awaited else found
    except ValueError as error:
        raise Invalid(str(error)) from None


def work_out(tx: Transaction, terms: Iterable[Term]) -> list[Change]:
    """Raises `Invalid`, with nothing changed, if any of them cannot be done."""
    values: dict[str, Value] = {}
    changes: list[Change] = []
    for term in terms:
        before = values[term.name] if term.name in values else value_of(tx, term.name)
        try:
            values[term.name] = term.applied_to(before)
        except ValueError as error:
            raise Invalid(str(error)) from None
        site_variables.check(term.name, values[term.name])
        changes.append((term, before, values[term.name]))
    return changes


def apply(tx: Transaction, changes: Iterable[Change], run_id: int | None) -> None:
    for term, _, after in changes:
        put(tx, term.name, after, run_id)


def put(tx: Transaction, name: str, value: Value | None, run_id: int | None) -> None:
    new = {"new": True} if value_of(tx, name) is None else {}
    owner = runs.get(tx.db, run_id).owner if run_id and new else tx.actor
    variables.put(tx.db, name, value, tx.actor, tx.now, run_id, owner)
    tx.record("variable.removed" if value is None else "variable.set", variable=name, value=value, run=run_id, **new)
    tx.stirred |= {(VARIABLE, name), (CHANGE, "")}


def let_go(tx: Transaction, run: Run, node: Node, verdict: Verdict) -> tuple[Verdict, list[str]]:
    """At a run's end: frees its locks, undoes `while_running`, and makes its end assignments.

    Returns what failed, and the verdict: a run whose followers have not been told of its success has not succeeded.
    """
    held, faults = json.loads(run.holding or "{}"), []
    for name in held.get("locks", ()):
        variables.free_lock(tx.db, name, run.id)
        tx.stirred.add((LOCK, name))
    # A step whose gate turned out to be closed has not started after all.
    to_undo = held.get("while_running", []) + (held.get("start", []) if verdict.state == SKIPPED else [])
    for term, before, after in reversed(to_undo):
        try:
            require_variable(tx, run.owner, term[0], Right.OPERATE)
            put(tx, term[0], Term(*term).undone(before, after, variables.get(tx.db, term[0])), run.id)
        except (ValueError, Invalid) as error:
            faults.append(f"set.while_running was not undone: {error}")
    if not (faults and verdict.state == SUCCEEDED):
        faults += _assign_at_end(tx, run, node, verdict)
    if faults and verdict.state == SUCCEEDED:
        verdict = verdict._replace(state=FAILED, reason="assignment", error=faults[0], repeatable=False)
        faults += _assign_at_end(tx, run, node, verdict)
    for fault in faults:
        tx.record("run.assignment_failed", runs=[[run.id, run.id]], error=fault)
    return verdict, faults


def _assign_at_end(tx: Transaction, run: Run, node: Node, verdict: Verdict) -> list[str]:
    if not node.admission:
        return []
    stage: str = verdict.state
    if stage == CANCELLED and not run.holding and node.step.set and "withdrawn" in node.step.set.model_fields_set:
        stage = "withdrawn"
    elif node.admission["start"] and not run.holding:
        return []  # end assignments that answer `start` ones would upset the count of a run that never started
    known = {EXIT_CODE: verdict.exit_code or 0, EXITED_WITH: verdict.exit_code or 0, SIGNAL: verdict.signal or 0}
    if verdict.exit_code is None and verdict.state != SUCCEEDED:
        known[EXIT_CODE] = 128 + verdict.signal if verdict.signal else 1
    terms = [
        [name, sign, known.get(value, value) if isinstance(value, str) else value]
        for name, sign, value in node.admission.get(stage, ())
    ]
    scope = Scope(tx, replace(run, attempt=max(run.attempt - 1, 0)), node)  # a scope looks to the coming attempt
    try:
        wanted = zip(terms, filled(scope, terms), strict=True)
        known_terms = [_put_back(tx, run, term.name) if given[2] == BEFORE else term for given, term in wanted]
        apply(tx, work_out(tx, filter(None, known_terms)), run.id)
    except Error as error:
        return [f"set.{stage} changed nothing: {error}"]
    return []


def _put_back(tx: Transaction, run: Run, name: str) -> Term | None:
    """The value that `start` replaced, unless someone has changed the variable since."""
    made = [change for change in json.loads(run.holding or "{}").get("start", ()) if change[0][0] == name]
    before = next((before for (_, sign, _), before, _ in made if sign == "="), None)
    return Term(name, "=", before) if before is not None and variables.get(tx.db, name) == made[-1][2] else None
