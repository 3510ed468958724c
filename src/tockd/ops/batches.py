"""Operations on batches."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field

from tockd.engine.batch_ending import abandon, let_members_start, remove_members
from tockd.engine.batch_reports import member_text
from tockd.engine.batching import close, draft_holding, keep_flush
from tockd.engine.creating import create
from tockd.engine.members import note_on_batch
from tockd.engine.transaction import Transaction
from tockd.model.batch import MAX_MEMBERS
from tockd.model.fields import Name, RunId, Shape, Text
from tockd.model.notes import error_note, merged, parse_notes
from tockd.model.states import ABORTED, FAILED, FINAL, SUCCEEDED, WAITING, State
from tockd.ops.lookup import top_level_run
from tockd.ops.registry import operation
from tockd.ops.submitting import Submit, draft_again, refuse_unusable_report, store_entries
from tockd.ops.views import View, time_view
from tockd.store import batches, runs
from tockd.store.batches import DRAFT, ENDED, OPEN, Batch, Member
from tockd.store.connection import Access
from tockd.timing.instants import SECOND
from tockd.wire.errors import Conflict, Invalid, NotFound
from tockd.wire.spans import to_spans

MAX_PAGE = 10_000
MAX_ROUNDS = 20
_DRAFT_PATIENCE = 600 * SECOND
_MOST_RERUN_IN_CALL = 1000


class Note(Shape):
    level: Literal["info", "warn", "error"]
    text: Text
    code: Text | None = None


class Part(Submit):
    id: RunId | None = None  # the batch that an earlier part began
    name: Name = "batch"
    report_to: Name | None = None
    data: dict[Name, Any] = Field(default_factory=dict)
    messages: list[Note] = Field(default_factory=list)
    more: bool = False  # further parts follow, and until the last no member starts


@operation("batch.submit", "POST /batches", "author", Access.WRITE)
def submit(tx: Transaction, request: Part) -> Any:
    """Stores a batch, whole or in parts. Returns its `id`, and the ids of this part's `runs` as spans."""
    if request.id is None:
        refuse_unusable_report(tx, request.report_to)
        batch = Batch(tx.db.new_ids(1)[0], request.name, DRAFT, tx.actor, tx.now, report_to=request.report_to)
    else:
        batch = _draft_with(tx, request.id)
    if batch.size + sum(entry.size for entry in request.entries) > MAX_MEMBERS:
        raise Conflict(f"a batch holds at most {MAX_MEMBERS:,} members")
    for index, definition in enumerate(request._definitions):
        if definition.job.batch:
            raise request.placed(Invalid.listing([(("batch",), "a member of one batch cannot ask for another")]), index)
    keys = [entry.key for entry in request.entries if entry.key]
    taken = {key: first for key in keys if (first := _holder_unless_abandoned(tx, key, batch))}
    ids = store_entries(tx, request, batch.id)
    batch.size += len(set(ids).difference(taken.values()))
    repeats = [
        {"level": "warn", "code": "key_taken", "text": f'"{key}" is left out: it was submitted before, as run {first}'}
        for key, first in taken.items()
        if not batches.member(tx.db, batch.id, first)
    ]
    note_on_batch(tx, batch, {"data": request.data, "messages": [*map(dict, request.messages), *repeats]})
    _hold_or_close(tx, batch, request.more)
    return {"id": batch.id, "runs": to_spans(ids)}


def _holder_unless_abandoned(tx: Transaction, key: str, batch: Batch) -> int | None:
    """A key in another draft means that its client has begun again, so that draft gives way."""
    first = runs.id_with_key(tx.db, key)
    if first and (other := draft_holding(tx, first)) and other.id != batch.id:
        abandon(tx, other)
        remove_members(tx, [first])
        return None
    return first


def _draft_with(tx: Transaction, batch_id: int) -> Batch:
    batch = batch_with(tx, batch_id)
    if batch.state != DRAFT or (batch.closes_at or 0) <= tx.now:
        raise Conflict(f"batch {batch_id} takes no more members")
    return batch


def _hold_or_close(tx: Transaction, batch: Batch, more: bool) -> None:
    if more:
        batch.closes_at, tx.timers_changed = tx.now + _DRAFT_PATIENCE, True
        batches.save(tx.db, batch)
    else:
        close(tx, batch)
        let_members_start(tx, batch.id)


class OneBatch(Shape):
    id: RunId


@operation("batch.discard", "DELETE /batches/{id}", "author", Access.WRITE)
def discard(tx: Transaction, request: OneBatch) -> Any:
    """Drops a batch of which only some parts have been submitted."""
    abandon(tx, _draft_with(tx, request.id))
    return {"id": request.id}


@operation("batch.close", "POST /batches/{id}/close", "operator", Access.WRITE)
def close_now(tx: Transaction, request: OneBatch) -> Any:
    """Closes a job's open batch without waiting for its size or its time."""
    if (batch := batch_with(tx, request.id)).state == OPEN:
        close(tx, batch)
    return batch_view(tx, batch)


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
    batch = _draft_with(tx, request.into) if request.into else _next_round(tx, old)
    for member in members:
        if not runs.find(tx.db, member.id):
            note_on_batch(tx, batch, error_note("pruned", f"member {member.id} cannot be run again: it is pruned"))
            continue
        run, _ = draft_again(tx, top_level_run(tx, member.id), request.latest)
        run.batch_id, batch.size = batch.id, batch.size + 1
        reply["runs"] += create(tx, run)
        batches.link_rerun(tx.db, old.id, member, batch.id, reply["runs"][-1])
    _hold_or_close(tx, batch, more)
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
    for name in ("owner_group", "mode", "job", "series", "parallel", "report_to"):
        setattr(batch, name, getattr(old, name))
    if old.flush:
        keep_flush(tx, batch, old.flush)
    return batch


class BatchPage(Shape):
    job: Name | None = None
    before: RunId | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50


@operation("batch.list", "GET /batches", "viewer", Access.READ)
def list_batches(tx: Transaction, request: BatchPage) -> Any:
    """Newest first. For the next page, give the last id as `before`."""
    return [batch_view(tx, one) for one in batches.newest(tx.db, request.job, request.before or 2**62, request.limit)]


class MemberPage(OneBatch):
    state: State | None = None
    after: RunId = 0
    limit: Annotated[int, Field(ge=0, le=MAX_PAGE)] = 1000


@operation("batch.show", "GET /batches/{id}", "viewer", Access.READ)
def show(tx: Transaction, request: MemberPage) -> Any:
    """Its report so far, with a page of its members. For the next page, give the last member's id as `after`."""
    batch = batch_with(tx, request.id)
    page = batches.members(tx.db, batch.id, request.state, request.after, request.limit)
    members = [json.loads(member_text(member)) for member in page]
    live = runs.states(tx.db, [member.id for member in page if member.state == WAITING])
    for member in members:
        member["state"] = live.get(member["id"], member["state"])
    return batch_view(tx, batch) | merged(parse_notes(batch.notes)) | {"members": members}


def batch_with(tx: Transaction, batch_id: int) -> Batch:
    if not (batch := batches.find(tx.db, batch_id)):
        raise NotFound(f"there is no batch {batch_id}")
    return batch


def batch_view(tx: Transaction, batch: Batch) -> View:
    counts = json.loads(batch.counts) if batch.counts else batches.count_members(tx.db, batch.id)
    return {
        "id": batch.id,
        "name": batch.name,
        "job": batch.job,
        "state": batch.state,
        "size": batch.size,
        "done": batch.size - counts.pop(WAITING, 0),
        "counts": counts,
        "round": batch.round,
        "flush": batch.flush_id,
        "report_to": batch.report_to,
        "report": batch.report_id,
        "owner": batch.owner,
        "created_at": time_view(batch.created_at),
        "closes_at": time_view(batch.closes_at),
        "ended_at": time_view(batch.ended_at),
    }
