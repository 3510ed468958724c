"""Gathers new runs into batches, and says when a batch's members may start."""

from collections.abc import Iterator

from tockd.engine.transaction import Transaction
from tockd.model.batch import BatchSettings
from tockd.model.definition import Definition
from tockd.model.run import Run
from tockd.store import batches, definitions
from tockd.store.batches import CLOSED, DRAFT, OPEN, Batch
from tockd.timing.instants import SECOND


def places_for(tx: Transaction, like: Run, count: int) -> Iterator[tuple[int | None, int]]:
    """The batches that so many new runs join, with how many go into each."""
    definition = tx.definition(like.definition)
    if like.batch_id or like.ended_at or not (settings := definition.job.batch):
        yield like.batch_id, count
        return
    series = (
        f"job:{like.job_id}" if like.job_id and not definition.origin.context else f"{like.owner}:{like.definition}"
    )
    while count:
        batch = batches.open_in(tx.db, series) or _open(tx, like, series, definition, settings)
        taken = min(count, (batch.capacity or 1) - batch.size)
        batch.size, count = batch.size + taken, count - taken
        if batch.size == batch.capacity:
            close(tx, batch)
        else:
            batches.save(tx.db, batch)
        yield batch.id, taken


def _open(tx: Transaction, first: Run, series: str, definition: Definition, settings: BatchSettings) -> Batch:
    batch = Batch(tx.db.new_ids(1)[0], first.name or "", OPEN, first.owner, tx.now, job=first.job, series=series)
    batch.owner_group, batch.mode = first.owner_group, first.mode
    batch.parallel, batch.report_to = settings.parallel, settings.report_to
    batch.capacity = 1 if definition.origin.source else settings.size  # `tockd run` has no second member to wait for
    batch.closes_at, tx.timers_changed = tx.now + round(settings.max_wait * SECOND), True
    if settings.flush:
        origin = definition.origin.model_copy(update={"task": False})
        flush = Definition(settings.flush_as_job(definition.mapping), origin)
        tx.site.catalogue.store(tx.db, flush, definition.sealed_environment)
        keep_flush(tx, batch, flush.digest)
    tx.record("batch.opened", batch=batch.id, job=batch.job)
    return batch


def keep_flush(tx: Transaction, batch: Batch, digest: str) -> None:
    batch.flush = digest
    definitions.add_use(tx.db, digest, [batch.id])


def close(tx: Transaction, batch: Batch) -> None:
    batch.state, batch.closes_at = CLOSED, None
    batches.save(tx.db, batch)
    tx.record("batch.closed", batch=batch.id, job=batch.job, size=batch.size)
    tx.batches_stirred.add(batch.id)


def is_at_work(tx: Transaction, batch: Batch) -> bool:
    if batch.state == DRAFT:
        return False
    if batch.ended_at or not (batch.parallel and batch.series):
        return True
    return batch.id in batches.first_unfinished(tx.db, batch.series, batch.parallel)
