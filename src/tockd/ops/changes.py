"""Operations that block until one run or variable changes."""

import time
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.mailbox import variable_named
from tockd.engine.transaction import Transaction
from tockd.model.fields import RunId, Shape
from tockd.model.modes import Right, allows
from tockd.model.states import FINAL, State
from tockd.model.variables import NameOfVariable
from tockd.ops.lookup import run_with
from tockd.ops.registry import operation
from tockd.ops.service import Call
from tockd.ops.variables import OneVariable, get_variable
from tockd.ops.views import run_view
from tockd.ops.waiting import MAX_WAIT_SECONDS, wait_until
from tockd.store import runs, variables
from tockd.store.connection import Access
from tockd.wire.errors import NotFound


class Watch(Shape):
    seconds: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = 30


class WatchRun(Watch):
    id: RunId
    state: State | None = None  # the one last seen


@operation("run.watch", "GET /runs/{id}/wait", "viewer", None)
def watch_run(call: Call, request: WatchRun) -> Any:
    """The run, once it has ended or, with `state`, is in any other state; or as it is when `seconds` are up."""

    def has_changed(tx: Transaction) -> bool:
        state = runs.states(tx.db, [request.id]).get(request.id)
        return state is None or (state != request.state if request.state else state in FINAL)

    def view(tx: Transaction) -> Any:
        return run_view(run_with(tx, request.id))

    call.transact(Access.READ, view)
    wait_until(call.service, request.id, time.monotonic() + request.seconds, has_changed)
    return call.transact(Access.READ, view)


class WatchVariable(Watch):
    name: NameOfVariable
    version: RunId | None = None  # from the last reply, so that no change between two calls is missed


@operation("variable.watch", "GET /variables/{name}/wait", "viewer", None)
def watch_variable(call: Call, request: WatchVariable) -> Any:
    """Waits until the variable is set or removed. One that does not exist has the value null and the version 0."""

    def version(tx: Transaction) -> int:
        row = variables.one(tx.db, request.name)
        return row.changed_at if row and allows(row, call.caller, Right.READ) else 0

    def view(tx: Transaction) -> dict[str, Any]:
        try:
            return {**get_variable(tx, OneVariable(name=request.name)), "version": version(tx)}
        except NotFound:
            return {"name": request.name, "value": None, "version": 0}

    first = call.transact(Access.READ, view)
    seen = first["version"] if request.version is None else request.version
    if first["version"] == seen:
        until, subject = time.monotonic() + request.seconds, variable_named(request.name)
        wait_until(call.service, subject, until, lambda tx: version(tx) != seen, pinned={"version": seen})
    last = call.transact(Access.READ, view)
    return last | {"changed": last["version"] != seen}
