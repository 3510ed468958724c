"""The operation that runs a batch's members again."""

from typing import Annotated, Any

from pydantic import Field

from tockd.engine.batching import keep_flush
from tockd.engine.creating import create
from tockd.engine.members import note_on_batch
from tockd.engine.transaction import Transaction
from tockd.model.fields import RunId
from tockd.model.notes import error_note
from tockd.model.states import ABORTED, FAILED, FINAL, SUCCEEDED, State
from tockd.ops.batches import OneBatch, batch_with, draft_with, hold_or_close
from tockd.ops.lookup import top_level_run
from tockd.ops.registry import operation
from tockd.ops.submitting import draft_again, refuse_unusable_report
from tockd.ops.views import View
from tockd.store import batches, runs
from tockd.store.batches import DRAFT, ENDED, Batch, Member
from tockd.store.connection import Access
from tockd.wire.errors import Conflict

MAX_ROUNDS = 20
_MOST_RERUN_IN_CALL = 1000


class Rerun(OneBatch):
    state: State | None = None  # "failed" covers aborted; with none, every member
    latest: bool = False
    rounds: Annotated[int, Field(ge=1, le=1000)] = MAX_ROUNDS  # how many times in all a member may be run
    into: RunId | None = None  # from the reply before, with its `after`, while that has `more`
    after: RunId = 0


@operation("batch.rerun", "POST /batches/{id}/rerun", "operator", Access.WRITE)
def rerun(tx: Transaction, request: Rerun) -> Any:
    """Runs members again as a new batch, with the same flush and report. None is taken twice."""
    old = batch_with(tx, request.id)
    if old.state != ENDED:
        raise Conflict(f"batch {old.id} is still {old.state}")
    states: tuple[State | None, ...] = (FAILED, ABORTED) if request.state == FAILED else (request.state,)
    pages = (batches.members(tx.db, old.id, state, request.after, _MOST_RERUN_IN_CALL) for state in states)
    page = sorted(member for page in pages for member in page)[:_MOST_RERUN_IN_CALL]
    members, more = [member for member in page if _needs_rerun(tx, member)], len(page) == _MOST_RERUN_IN_CALL
    reply: View = {"id": request.into, "runs": [], "more": more, "after": page[-1].id if page else request.after}
    if not (members or request.into):
        return reply
    if old.round >= request.rounds:
        raise Conflict(f"the members of batch {old.id} have been run {old.round} times, which is the limit")
    batch = draft_with(tx, request.into) if request.into else _next_round(tx, old)
    if batch.owner != old.owner:
        raise Conflict(f"batch {batch.id} is no rerun of batch {old.id}")
    for member in members:
        if not runs.find(tx.db, member.id):
            note_on_batch(tx, batch, error_note("pruned", f"member {member.id} cannot be run again: it is pruned"))
            continue
        run, _ = draft_again(tx, top_level_run(tx, member.id), request.latest)
        run.batch_id, batch.size = batch.id, batch.size + 1
        reply["runs"] += create(tx, run)
        batches.link_rerun(tx.db, old.id, member, batch.id, reply["runs"][-1])
    hold_or_close(tx, batch, more)
    return reply | {"id": batch.id}


def _needs_rerun(tx: Transaction, member: Member) -> bool:
    """Not if it has been run again or repaired, nor if a message began it, since that comes again by itself."""
    if member.rerun_id or not (run := runs.find(tx.db, member.id)):
        return not member.rerun_id
    cause = runs.find(tx.db, run.triggered_by) if run.triggered_by else None
    is_repaired = run.state not in FINAL or (run.state == SUCCEEDED and member.state != SUCCEEDED)
    return not (is_repaired or (cause and cause.kind == "message"))


def _next_round(tx: Transaction, old: Batch) -> Batch:
    refuse_unusable_report(tx, old.report_to)
    batch = Batch(tx.db.new_ids(1)[0], old.name, DRAFT, old.owner, tx.now, round=old.round + 1)
    for name in ("owner_group", "mode", "job", "series", "parallel", "report_to", "report_from", "report_priority"):
        setattr(batch, name, getattr(old, name))
    if old.flush:
        keep_flush(tx, batch, old.flush)
    return batch
