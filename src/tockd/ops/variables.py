"""Operations on variables."""

import json
from typing import Annotated, Any

from pydantic import Field

from tockd.engine import assigning
from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, Shape, Text
from tockd.model.modes import Right
from tockd.model.variables import MAX_VALUE_LENGTH, Assignments, Conditions, NameOfVariable, Term, typed
from tockd.ops.access import require_variables, visible
from tockd.ops.lookup import variable_named
from tockd.ops.registry import Nothing, operation
from tockd.ops.sharing import Share, sharing_view
from tockd.ops.views import time_view
from tockd.store import sharing, variables
from tockd.store.connection import Access
from tockd.store.variables import Variable


class OneVariable(Shape):
    name: NameOfVariable


class Guarded(Shape):
    only_if: Conditions = Field(default_factory=list)

    def change(self, tx: Transaction, terms: list[Term], unmet: list[str]) -> Any:
        """Tests and sets in one step. `changed` is false, and `unmet` says why, if a condition does not hold."""
        require_variables(tx, (term.name for term in self.only_if), Right.READ)
        require_variables(tx, (term.name for term in terms), Right.OPERATE)
        unmet += [f"{term} does not hold" for term in self.only_if if not term.holds(variables.get(tx.db, term.name))]
        if not unmet:
            assigning.apply(tx, assigning.work_out(tx, terms), None)
        values = {term.name: variables.get(tx.db, term.name) for term in terms}
        return {"changed": not unmet, "unmet": unmet, "values": values}


class SetVariable(OneVariable, Guarded, Share):
    value: Annotated[Text, Field(max_length=MAX_VALUE_LENGTH)]
    description: Name | None = None
    only_if_new: bool = False


class Update(Guarded):
    assignments: Annotated[Assignments, Field(min_length=1)]


class Add(OneVariable, Guarded):
    amount: int = 1


@operation("variable.set", "PUT /variables/{name}", "operator", Access.WRITE)
def set_variable(tx: Transaction, request: SetVariable) -> Any:
    is_taken = request.only_if_new and variables.get(tx.db, request.name) is not None
    reply = request.change(
        tx, [Term(request.name, "=", typed(request.value))], [f"{request.name} exists already"] * is_taken
    )
    if reply["changed"] and request.description:
        variables.describe(tx.db, request.name, request.description)
    if reply["changed"] and (request.group or request.mode is not None):
        sharing.set_on_variable(tx.db, request.name, request.applied_to(tx, variable_named(tx, request.name)))
    return reply


@operation("variable.add", "POST /variables/{name}/add", "operator", Access.WRITE)
def add_to_variable(tx: Transaction, request: Add) -> Any:
    return request.change(tx, [Term(request.name, "+=", request.amount)], [])


@operation("variable.update", "POST /variables/update", "operator", Access.WRITE)
def update_variables(tx: Transaction, request: Update) -> Any:
    """Makes all the assignments or none."""
    return request.change(tx, request.assignments, [])


@operation("variable.get", "GET /variables/{name}", "viewer", Access.READ)
def get_variable(tx: Transaction, request: OneVariable) -> Any:
    return _view(variable_named(tx, request.name))


@operation("variable.list", "GET /variables", "viewer", Access.READ)
def list_variables(tx: Transaction, request: Nothing) -> Any:
    return [_view(row) for row in visible(tx, variables.every(tx.db))]


@operation("variable.remove", "DELETE /variables/{name}", "operator", Access.WRITE)
def remove_variable(tx: Transaction, request: OneVariable) -> Any:
    view = _view(variable_named(tx, request.name))
    assigning.put(tx, request.name, None, None)
    return view


class ChangePage(Shape):
    name: NameOfVariable | None = None
    limit: Annotated[int, Field(ge=1, le=100_000)] = 50


@operation("variable.log", "GET /variable-changes", "viewer", Access.READ)
def variable_log(tx: Transaction, request: ChangePage) -> Any:
    """The latest changes, oldest first. A removal has the value null."""
    found = variables.changes(tx.db, request.name, request.limit, tx.caller)
    if request.name and not found:
        variable_named(tx, request.name)
    return [
        {"name": name, "value": json.loads(value), "by": by, "at": time_view(at), "run": run_id}
        for name, value, by, at, run_id in reversed(found)
    ]


def _view(one: Variable) -> dict[str, Any]:
    known = {"name": one.name, "value": json.loads(one.value), "description": one.description}
    return known | {"changed_by": one.changed_by, "changed_at": time_view(one.changed_at)} | sharing_view(one)
