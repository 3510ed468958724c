"""The operation by which a delegate (see `engine/delegates.py`) works with the rights of its run's owner."""

from typing import Any

from tockd.engine.rights import identity_of
from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, RunId, Shape
from tockd.model.identity import Identity
from tockd.ops.lookup import run_with
from tockd.ops.registry import operation
from tockd.ops.service import Call
from tockd.ops.waiting import MUST_NOT_BLOCK
from tockd.store.connection import Access
from tockd.wire.errors import Conflict


class Act(Shape):
    id: RunId
    operation: Name
    payload: Any = None
    receipt: Name | None = None  # a change that is asked for again under it is made once


@operation("run.act", "POST /runs/{id}/act", "admin", None)
def act(call: Call, request: Act) -> Any:
    """Calls another operation as the owner of an unfinished run, with the role and groups that the owner has now."""
    from tockd.ops.dispatch import dispatch  # which imports this

    def owner(tx: Transaction) -> Identity:
        if (run := run_with(tx, request.id)).ended_at is not None:
            raise Conflict(f"run {run.id} has ended")
        return identity_of(tx, run.owner)._replace(via=f"run {run.id}")

    caller = call.transact(Access.READ, owner)
    MUST_NOT_BLOCK.set(False)  # a server that asks again would not know to shorten the inner request's wait
    return dispatch(call.service, caller, request.operation, request.payload, request.receipt)
