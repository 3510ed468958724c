"""The operations behind `tockd why`."""

import shlex
from typing import Any

from tockd.engine.rights import is_job_hidden
from tockd.engine.timetables import business_date
from tockd.engine.transaction import Transaction
from tockd.model.run import Run
from tockd.model.states import FINAL, HELD, RUNNING, WAITING
from tockd.ops.access import may_see
from tockd.ops.inspecting import OneRun
from tockd.ops.jobs import OneJob
from tockd.ops.lookup import job_named, run_with, unfinished_tree
from tockd.ops.reasons import Reason, of_site, reasons_of
from tockd.ops.registry import operation
from tockd.ops.watching import describe_watch
from tockd.store import job_dates, listings, runs
from tockd.store.connection import Access
from tockd.timing.instants import to_rfc3339

_MOST_REASONS = 20
_MOST_FOLLOWED = 200


@operation("run.why", "GET /runs/{id}/why", "viewer", Access.READ)
def why_run(tx: Transaction, request: OneRun) -> Any:
    run = run_with(tx, request.id)
    return {"id": run.id, "name": run.name, "state": run.state, "reason": run.reason, "waits": _waits(tx, run)}


@operation("job.why", "GET /jobs/{name}/why", "viewer", Access.READ)
def why_job(tx: Transaction, request: OneJob) -> Any:
    """What the job's next run waits for, and what its unfinished runs do."""
    job = job_named(tx, request.name)
    definition, name = tx.definition(job.definition), shlex.quote(job.name)
    date, start = business_date(tx, definition, tx.now), f"tockd trigger {name}"
    reasons = of_site(tx)
    if job.paused:
        because = f", because {job.pause_reason}" if job.pause_reason else f" by {job.changed_by}"
        reasons.append(Reason("pause", f"someone to unpause it: it was paused{because}", f"tockd job unpause {name}"))
    elif job.next_at:
        reasons.append(Reason("time", f"its next instant, {to_rfc3339(job.next_at)}", start))
    if not job.paused and any(schedule.is_boot for schedule in definition.job.schedule):
        reasons.append(Reason("boot", "the machine's next start (@reboot); restarting the scheduler is not one", start))
    if definition.job.watch and not job.paused:
        reasons.append(Reason("watch", describe_watch(tx, job), start))
    for leader in definition.job.after if not job_dates.get(tx.db, job.name, date).fired_at else ():
        if is_job_hidden(tx, tx.actor, leader) or not job_dates.get(tx.db, leader, date).succeeded_at:
            reasons.append(Reason("after", f'"{leader}" to succeed for {date}', f"tockd why {shlex.quote(leader)}"))
    if not reasons and definition.job.after:
        reasons.append(Reason("after", f"the jobs that it follows to succeed for a date after {date}", start))
    waits = [
        wait
        for state in (RUNNING, WAITING, HELD)
        for run in listings.newest(tx.db, listings.Filter(state=state, job=job.name, caller=tx.caller), _MOST_REASONS)
        for wait in _waits(tx, run)
    ]
    own = [_view(None, job.name, reason) for reason in reasons or [Reason("trigger", "something to trigger it", start)]]
    late = job_dates.get(tx.db, job.name, date).late_at is not None
    return {"job": job.name, "date": date, "late": late, "waits": waits[:_MOST_REASONS] + own}


def _waits(tx: Transaction, run: Run) -> list[dict[str, Any]]:
    waits = []
    for one in unfinished_tree(tx, run) if run.state not in FINAL else ():
        reasons = reasons_of(tx, one)
        if not reasons and one.kind == "action":
            reasons = [Reason("running", "its own work to end", f"tockd logs -f {one.id}")]
        if circle := _cycle_from(tx, one, reasons):
            text = f"runs that wait for each other in a cycle: {' waits for '.join(map(str, circle))}"
            reasons.append(Reason("cycle", text, f"tockd cancel {one.id}"))
        waits += [_view(one.id, one.name, reason) for reason in reasons]
        if len(waits) >= _MOST_REASONS:
            break
    return waits


def _cycle_from(tx: Transaction, start: Run, reasons: list[Reason]) -> list[int] | None:
    trails = [[start.id, reason.blocked_by] for reason in reasons if reason.blocked_by]
    seen: set[int] = set()
    while trails and len(seen) < _MOST_FOLLOWED:
        trail = trails.pop()
        blocker = runs.find(tx.db, trail[-1])
        for step in (
            unfinished_tree(tx, blocker) if blocker and blocker.state not in FINAL and may_see(tx, blocker) else ()
        ):
            onward = trail if step.id == trail[-1] else [*trail, step.id]
            if step.id == start.id:
                return onward
            if step.id not in seen:
                seen.add(step.id)
                trails += [[*onward, reason.blocked_by] for reason in reasons_of(tx, step) if reason.blocked_by]
    return None


def _view(run_id: int | None, name: str | None, reason: Reason) -> dict[str, Any]:
    return {"run": run_id, "name": name, **reason._asdict()}
