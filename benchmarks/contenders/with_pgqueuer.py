"""PgQueuer on asyncpg and uvloop, with its default `durable` tables and its log of outcomes."""

import multiprocessing
import time
from datetime import timedelta
from multiprocessing.synchronize import Barrier

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode
from trial import Figures, Trial, main, submit_calls, verify

# The best on two cores: 1 or 3 processes and batches of 300 or 3,000 are slower, and a pool gains nothing.
PROCESSES = 2
BATCH_SIZE = 1000
BARRIER_TIMEOUT = 600


def drain(trial: Trial) -> Figures:
    uvloop.run(_fill(trial))
    uvloop.run(_fetch(trial, "ANALYZE"))  # without statistics on the new table, PgQueuer is slower
    forks = multiprocessing.get_context("fork")
    barrier = forks.Barrier(PROCESSES + 1, timeout=BARRIER_TIMEOUT)
    for _ in range(PROCESSES):
        forks.Process(target=_work, args=(trial, barrier), daemon=True).start()
    barrier.wait()  # all are connected
    started = time.perf_counter()
    barrier.wait()  # all have committed their last outcome
    seconds = time.perf_counter() - started
    succeeded = "SELECT count(DISTINCT job_id) FROM pgqueuer_log WHERE status = 'successful'"
    verify("jobs logged as successful", uvloop.run(_fetch(trial, succeeded)), trial.count)
    return trial.rate(seconds)


def submit(trial: Trial) -> Figures:
    seconds = uvloop.run(_fill(trial))
    queued = "SELECT count(*) FROM pgqueuer WHERE status = 'queued'"
    verify("jobs queued", uvloop.run(_fetch(trial, queued)), trial.count)
    return trial.rate(seconds)


async def _fill(trial: Trial) -> float:
    """Make the tables and enqueue every item. Returns the seconds that enqueueing took."""
    connection = await asyncpg.connect(trial.database)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    started = time.perf_counter()
    for items in submit_calls(trial.count):
        await queries.enqueue(["noop"] * len(items), [b"%d" % item for item in items], [0] * len(items))
    seconds = time.perf_counter() - started
    await connection.close()
    return seconds


async def _fetch(trial: Trial, query: str) -> object:
    connection = await asyncpg.connect(trial.database)
    value = await connection.fetchval(query)
    await connection.close()
    return value


def _work(trial: Trial, barrier: Barrier) -> None:
    try:
        uvloop.run(_consume(trial, barrier))
    except BaseException:
        barrier.abort()
        raise


async def _consume(trial: Trial, barrier: Barrier) -> None:
    connection = await asyncpg.connect(trial.database)
    manager = QueueManager(Queries(AsyncpgDriver(connection)))

    @manager.entrypoint("noop")
    async def noop(job: Job) -> None:
        pass

    await manager.verify_structure()  # warms the connection's caches before the clock starts
    barrier.wait()
    await manager.run(
        mode=QueueExecutionMode.drain,
        batch_size=BATCH_SIZE,
        dequeue_timeout=timedelta(milliseconds=10),  # or it may sleep 30 s before it sees an empty queue
        log_aggregation_interval=timedelta(0),  # statistics are work that tockd is not asked for
    )
    barrier.wait()
    await connection.close()


if __name__ == "__main__":
    main(drain, submit)
