"""btjgo: runs jobs now, whatever their time. Their conditions and load still count."""

from __future__ import annotations

from tockd.dialects.xi import exits, job_rows
from tockd.dialects.xi.exits import Refusal
from tockd.dialects.xi.options import Syntax


def run(arguments: list[str]) -> int:
    return advance(arguments, run_now=True, skip_next=False)


def advance(arguments: list[str], run_now: bool, skip_next: bool) -> int:
    def act(job: job_rows.Job) -> None:
        if job.progress:
            status = exits.RUNNING if job.state == "running" else exits.BAD_ARGUMENTS
            raise Refusal(status, f"job {job.id} is in the state {job.progress}, and must be ready")
        job.scheduler.call("work.advance", {"id": job.id, "run_now": run_now, "skip_next": skip_next})

    return job_rows.for_each(Syntax(exits.command, "job ...").parse(arguments)[1], act)
