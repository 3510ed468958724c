"""Times every listing beside a long history, for an admin and for a viewer from whom a tenth of it is hidden.

    python benchmarks/listings.py [--runs N] [--db postgresql://...]

The history is written straight into the table, in an empty store. Each figure is the median of five calls.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial

from tockd.engine.site import Site
from tockd.model.identity import SCHEDULER, Identity
from tockd.model.modes import PRIVATE
from tockd.model.run import Run
from tockd.ops.dispatch import dispatch
from tockd.ops.service import Service
from tockd.store import jobs, runs
from tockd.store.connection import Access
from tockd.timing.instants import to_rfc3339
from tockd.wire.home import Home

JOBS, LOT, HISTORY = 200, 500, 90 * 86_400_000_000


def add_lot(number, lots, tx):
    at = tx.now - HISTORY + HISTORY * (number + 1) // lots
    job = jobs.find(tx.db, f"job-{number // 2 % JOBS}")
    like = Run(0, "action", job.definition, "", to_rfc3339(at)[:10], at, "ada", "ada", at, ended_at=at)
    like.state, like.queue = "failed" if number % 47 == 0 else "succeeded", f"queue-{number % 5}"
    like.name, like.mode = f"import {number}", PRIVATE if number % 10 == 3 else None
    if number % 2:
        like.job, like.job_id = job.name, job.id
    ids = tx.db.new_ids(LOT)
    runs.insert(tx.db, like, {"id": ids})
    tx.record(f"run.{like.state}", runs=[[ids[0], ids[-1]]])


def listings(now):
    month_ago = to_rfc3339(now - HISTORY // 3)
    for name in ("run.list", "run.count"):
        for selection in ({}, {"state": "succeeded"}, {"state": "failed"}, {"job": "job-7"}, {"queue": "queue-3"}):
            yield name, selection
    for search in ({"name": "IMPORT"}, {"name": "nothing"}, {"owner": "nobody"}, {"date": month_ago[:10]}):
        yield "run.search", search
    for search in ({"until": month_ago}, {"since": "today"}, {"state": "failed", "ended_since": "today"}):
        yield "run.search", search
    for name in ("job.list", "queue.list", "event.list", "message.list", "batch.list"):
        yield name, {}


def median_ms(call):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--db")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        service = Service(Site(Home(f"{folder}/home"), args.db))
        given = [{"job": {"name": f"job-{n}", "schedule": "0 6 * * *", "shell": "true"}} for n in range(JOBS)]
        dispatch(service, SCHEDULER, "job.apply", {"jobs": given})
        for number in range(lots := args.runs // LOT):
            service.transact(Access.WRITE, SCHEDULER, partial(add_lot, number, lots))
        if args.db:
            import psycopg

            with psycopg.connect(args.db, autocommit=True) as db:
                db.execute("VACUUM ANALYZE")  # as autovacuum would have, over such a history
        print(f"{'':66}{'admin':>8}{'viewer':>8}")
        for name, payload in listings(service.site.now()):
            callers = (SCHEDULER, Identity("bo", "viewer", frozenset({"night"})))
            times = (median_ms(partial(dispatch, service, caller, name, payload)) for caller in callers)
            print(f"{name:13}{payload!s:53}" + "".join(f"{ms:8.1f}" for ms in times))


if __name__ == "__main__":
    main()
