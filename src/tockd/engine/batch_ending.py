"""Duty: closes batches whose time is up, and takes each complete one through its flush to its one report."""

from tockd.engine import pruning
from tockd.engine.batching import close
from tockd.engine.creating import create, draft
from tockd.engine.members import note_on_batch, said_by
from tockd.engine.schedules import run_of
from tockd.engine.stopping import stop
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import transition
from tockd.model.notes import Notes, error_note, first_error, merged, parse_notes
from tockd.model.run import Lot, Run
from tockd.model.states import CANCELLED, FAILED, FINAL, SKIPPED, SUCCEEDED, WAITING
from tockd.store import batches, jobs, line, runs
from tockd.store.batches import CLOSED, DRAFT, ENDED, FLUSHING, Batch, Member
from tockd.wire.errors import Invalid
from tockd.wire.framing import to_json

_MOST_IN_TURN = 500
_ALL = 2**62


def close_overdue(tx: Transaction) -> None:
    for batch in batches.due_to_close(tx.db, tx.now, _MOST_IN_TURN):
        if batch.state == DRAFT and batch.round == 1:
            _discard_some(tx, batch)
        else:  # a rerun that was cut short goes ahead, since a second one would pass over these members
            close(tx, batch)
            let_members_start(tx, batch.id)


def let_members_start(tx: Transaction, batch_id: int) -> None:
    if line.wake(tx.db, line.with_batch(batch_id), _ALL, _ALL):
        tx.made_ready()


def advance(tx: Transaction, batch_id: int) -> None:
    if not (batch := batches.find(tx.db, batch_id)):
        return
    if batch.state == CLOSED and not batches.members(tx.db, batch.id, WAITING, 0, 1):
        member = runs.find(tx.db, next((one.id for one in batches.members(tx.db, batch.id, None, 0, 1)), 0))
        if batch.flush and batches.members(tx.db, batch.id, SUCCEEDED, 0, 1):
            _start_flush(tx, batch, batch.flush, member)
        else:
            _end(tx, batch, member)
    elif batch.state == FLUSHING and (flush := runs.get(tx.db, batch.flush_id or 0)).state in FINAL:
        _take_in_flush(tx, batch, flush)
        _end(tx, batch, flush)


def _discard_some(tx: Transaction, batch: Batch) -> None:
    """Its client died while sending it, and so was never told that it was stored."""
    if ids := batches.delete_members(tx.db, batch.id, _MOST_IN_TURN):
        for run in runs.get_many(tx.db, ids):
            stop(tx, run, CANCELLED)
        pruning.remove_runs(tx, ids, tx.now)
    else:
        pruning.remove_batch(tx, batch)
        tx.record("batch.discarded", batch=batch.id)


def _given_the_report(run: Run, batch: Batch, earlier: Run | None) -> Run:
    run.scope = to_json({"triggered": True, "batch": batch.id})
    if earlier:
        run.date, run.driver_id = earlier.date, earlier.tree_id  # so that a lone engine sees the batch through
    return run


def _start_flush(tx: Transaction, batch: Batch, digest: str, member: Run | None) -> None:
    flush = _given_the_report(draft(tx, tx.definition(digest), None), batch, member)
    flush.name, flush.batch_id = f"flush of {batch.name}"[:200], batch.id
    flush.owner, flush.owner_group, flush.mode = batch.owner, batch.owner_group, batch.mode
    batch.state, batch.flush_id = FLUSHING, create(tx, flush)[0]
    batches.save(tx.db, batch)


def _take_in_flush(tx: Transaction, batch: Batch, flush: Run) -> None:
    said = said_by(tx, flush)
    note_on_batch(tx, batch, *said, *(notes["batch"] for notes in said if "batch" in notes))
    for notes in said:
        for member_id, told in notes.get("members", {}).items():
            if member := batches.member(tx.db, batch.id, int(member_id)):
                _note_on_member(tx, batch, member, told)
            else:
                text = f"the flush has a note for {member_id}, which is no member of this batch"
                note_on_batch(tx, batch, error_note("no_such_member", text))
    if flush.state not in (SUCCEEDED, SKIPPED):  # nothing says that any member's work has arrived
        told = error_note("flush", f"the batch's flush, run {flush.id}, {flush.state}")
        for page in batches.pages_of_members(tx.db, batch.id, SUCCEEDED):
            for member in page:
                _note_on_member(tx, batch, member, told)


def _note_on_member(tx: Transaction, batch: Batch, member: Member, told: Notes) -> None:
    """An error fails a member that had succeeded."""
    error = first_error(told) if member.state == SUCCEEDED else None
    notes = to_json(merged(parse_notes(member.notes), told))
    batches.set_members(tx.db, batch.id, [member.id], FAILED if error else member.state, notes)
    if error and (run := runs.find(tx.db, member.id)) and run.state == SUCCEEDED:
        text = error["text"].encode(errors="replace").decode().replace("\0", "?")
        transition(tx, Lot.of(run), FAILED, reason="flush", error=text)
        pruning.expire_later(tx, Lot.of(run), tx.now)


def _end(tx: Transaction, batch: Batch, earlier: Run | None) -> None:
    batch.state, batch.ended_at = ENDED, tx.now
    batch.counts = to_json(batches.count_members(tx.db, batch.id))
    if batch.report_to:
        try:
            batch.report_id = create(tx, _given_the_report(report_draft(tx, batch.report_to), batch, earlier))[0]
        except Invalid as error:
            note_on_batch(tx, batch, error_note("no_report", f"the report could not be made: {error}"))
    batches.save(tx.db, batch)
    tx.record("batch.ended", batch=batch.id, job=batch.job, report=batch.report_id)
    pruning.expire_batch_later(tx, batch.id)
    if batch.series and batch.parallel:
        for next_id in batches.first_unfinished(tx.db, batch.series, batch.parallel):
            let_members_start(tx, next_id)


def report_draft(tx: Transaction, name: str) -> Run:
    """Whatever its job's `overlap`, a report is never skipped or replaced: it waits."""
    if not (job := jobs.find(tx.db, name)):
        raise Invalid(f'there is no stored job "{name}"')
    return run_of(tx, job, tx.definition(job.definition), {}, tx.now)
