"""The operation that makes several changes to stored jobs at once."""

from typing import Annotated, Any

from pydantic import Field

from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, RunId, Shape
from tockd.model.identity import RANK
from tockd.ops import applying, jobs
from tockd.ops.lookup import job_named
from tockd.ops.registry import operation
from tockd.store.connection import Access
from tockd.wire.errors import Conflict, Forbidden

_AT_MOST = Field(max_length=10_000)


class JobChanges(Shape):
    revisions: Annotated[dict[Name, RunId], _AT_MOST] = Field(default_factory=dict)  # as `job.select` gave them
    apply: applying.Apply | None = None
    paused: Annotated[dict[Name, bool], _AT_MOST] = Field(default_factory=dict)
    remove: Annotated[list[Name], _AT_MOST] = Field(default_factory=list)


@operation("job.revise", "PATCH /jobs", "operator", Access.WRITE)
def revise(tx: Transaction, request: JobChanges) -> Any:
    """Applies, pauses and removes, in that order and all or none, unless a job has left the revision that is given."""
    if (request.apply or request.remove) and RANK[tx.caller.role] < RANK["author"]:
        raise Forbidden(f"to store or remove a job needs the role author, and {tx.actor} has the role {tx.caller.role}")
    for name, revision in request.revisions.items():
        if (job := job_named(tx, name)).revision != revision:
            raise Conflict(f'"{name}" has been changed by {job.changed_by} since revision {revision}')
    applied = applying.apply(tx, request.apply) if request.apply else []
    for name, paused in request.paused.items():
        jobs.pause(tx, jobs.Pause(name=name, paused=paused))
    for name in request.remove:
        jobs.remove(tx, jobs.OneJob(name=name))
    return applied
