"""Duty: starts the jobs whose schedule is `@reboot`, once for each start of the machine."""

from tockd.engine.placement import bound_here
from tockd.engine.schedules import run_of, start_run
from tockd.engine.transaction import Transaction
from tockd.store import boots, jobs
from tockd.timing.instants import SECOND
from tockd.wire.framing import to_json
from tockd.worker import processes


def fire_after_boot(tx: Transaction) -> None:
    boot, seconds_up = processes.system_start()
    if (last := boots.last_seen(tx.db, tx.site.home_id)) == boot:
        return
    boots.note(tx.db, tx.site.home_id, boot)
    # Only a home's first scheduler needs the clock, which is often wrong just after a boot.
    stored_by = None if last else tx.now - round(seconds_up * SECOND)
    for job_id in boots.jobs_that_may_wait(tx.db):
        if (job := jobs.with_id(tx.db, job_id)) and (stored_by is None or job.created_at < stored_by):
            definition = tx.definition(job.definition)
            suits = {tx.site.node, *tx.site.settings.labels}.issuperset(definition.plan.root.settings.labels)
            if suits and any(schedule.is_boot for schedule in definition.job.schedule):
                run = run_of(tx, job, definition, {}, tx.now)
                run.scope = to_json(bound) if (bound := bound_here(tx)) else None
                start_run(tx, run, definition.job.overlap or "allow")
