"""PgQueuer on asyncpg and uvloop, with its default `durable` tables and its log of outcomes."""

import asyncio
import multiprocessing
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from multiprocessing.synchronize import Barrier

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode
from processes import wait_until

from trial import LONG_EVERY, LONG_SECONDS, LONG_SLOTS, Figures, Trial, main, submit_calls, submit_while_idle, verify

# The best on two cores: 1 or 3 processes and batches of 300 or 3,000 are slower, and a pool gains nothing.
PROCESSES = 2
BATCH_SIZE = 1000
BARRIER_TIMEOUT = 600
DRAIN = QueueExecutionMode.drain

Entrypoint = Callable[[Job], Awaitable[None]]


async def _noop(job: Job) -> None:
    pass


def drain(trial: Trial) -> Figures:
    return _drain(trial, _noop)


def mixed(trial: Trial) -> Figures:
    """A long task blocks, as a function that calls a database does, so it takes one of as many threads as slots."""
    threads = ThreadPoolExecutor(LONG_SLOTS // PROCESSES)

    async def sometimes_long(job: Job) -> None:
        if int(job.payload) % LONG_EVERY == 0:
            await asyncio.get_running_loop().run_in_executor(threads, time.sleep, LONG_SECONDS)

    return _drain(trial, sometimes_long)


def _drain(trial: Trial, entrypoint: Entrypoint) -> Figures:
    uvloop.run(_fill(trial))
    uvloop.run(_fetch(trial, "ANALYZE"))  # without statistics on the new table, PgQueuer is slower
    forks = multiprocessing.get_context("fork")
    barrier = forks.Barrier(PROCESSES + 1, timeout=BARRIER_TIMEOUT)
    for _ in range(PROCESSES):
        forks.Process(target=_work, args=(trial, barrier, entrypoint), daemon=True).start()
    barrier.wait()  # all are connected
    started = time.perf_counter()
    barrier.wait()  # all have committed their last outcome
    seconds = time.perf_counter() - started
    succeeded = "SELECT count(DISTINCT job_id) FROM pgqueuer_log WHERE status = 'successful'"
    verify("jobs logged as successful", uvloop.run(_fetch(trial, succeeded)), trial.count)
    return trial.rate(seconds)


def single(trial: Trial) -> Figures:
    return submit(trial, [range(item, item + 1) for item in range(trial.count)])


def latency(trial: Trial) -> Figures:
    uvloop.run(_fill(trial, []))
    forks = multiprocessing.get_context("fork")
    barrier, started = forks.Barrier(2, timeout=BARRIER_TIMEOUT), forks.Array("d", trial.count, lock=False)

    async def stamp(job: Job) -> None:
        started[job.id - 1] = time.monotonic()

    worker = forks.Process(target=_work, args=(trial, barrier, stamp, QueueExecutionMode.continuous), daemon=True)
    worker.start()
    barrier.wait()
    time.sleep(0.5)  # until it listens
    loop = uvloop.new_event_loop()
    queries = Queries(AsyncpgDriver(loop.run_until_complete(asyncpg.connect(trial.database, loop=loop))))
    submitted = submit_while_idle(
        trial, lambda item: loop.run_until_complete(queries.enqueue("noop", _payload(trial, item)))
    )
    wait_until(lambda: all(started), 60)
    worker.kill()
    return trial.median_delay(submitted, list(started))


def _payload(trial: Trial, item: int) -> bytes:
    return str(trial.argument(item)).encode()


def submit(trial: Trial, calls: list[range] | None = None) -> Figures:
    seconds = uvloop.run(_fill(trial, calls))
    queued = "SELECT count(*) FROM pgqueuer WHERE status = 'queued'"
    verify("jobs queued", uvloop.run(_fetch(trial, queued)), trial.count)
    return trial.rate(seconds)


async def _fill(trial: Trial, calls: list[range] | None = None) -> float:
    """Make the tables and enqueue every item. Returns the seconds that enqueueing took."""
    connection = await asyncpg.connect(trial.database)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    calls = submit_calls(trial.count) if calls is None else calls
    payloads = [[_payload(trial, item) for item in items] for items in calls]
    started = time.perf_counter()
    for items in payloads:
        await queries.enqueue(["noop"] * len(items), items, [0] * len(items))
    seconds = time.perf_counter() - started
    await connection.close()
    return seconds


async def _fetch(trial: Trial, query: str) -> object:
    connection = await asyncpg.connect(trial.database)
    value = await connection.fetchval(query)
    await connection.close()
    return value


def _work(trial: Trial, barrier: Barrier, entrypoint: Entrypoint, mode: QueueExecutionMode = DRAIN) -> None:
    try:
        uvloop.run(_consume(trial, barrier, entrypoint, mode))
    except BaseException:
        barrier.abort()
        raise


async def _consume(trial: Trial, barrier: Barrier, entrypoint: Entrypoint, mode: QueueExecutionMode) -> None:
    connection = await asyncpg.connect(trial.database)
    manager = QueueManager(Queries(AsyncpgDriver(connection)))
    manager.entrypoint("noop")(entrypoint)
    await manager.verify_structure()  # warms the connection's caches before the clock starts
    barrier.wait()
    await manager.run(
        mode=mode,
        batch_size=BATCH_SIZE,
        # In a drain it may otherwise sleep that long before it sees an empty queue.
        dequeue_timeout=timedelta(milliseconds=10) if mode is DRAIN else timedelta(seconds=30),
        log_aggregation_interval=timedelta(0),  # statistics are work that tockd is not asked for
    )
    barrier.wait()
    await connection.close()


if __name__ == "__main__":
    main(drain, mixed, submit, single, latency)
