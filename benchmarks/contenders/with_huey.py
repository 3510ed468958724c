"""huey on SQLite with fsync on."""

import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable

from huey import SqliteHuey
from processes import wait_until
from trial import COMMAND, SLOTS, Figures, Trial, main, verify

# Threads are as fast on two cores, but share one interpreter lock. Greenlets would all stall on each sync.
WORKER_TYPE = "process"
FORKS = multiprocessing.get_context("fork")


def shell(trial: Trial) -> Figures:
    """huey stores each exit code as a result, which is its nearest thing to tockd's record of a run."""
    huey = _open(trial)

    @huey.task()
    def run_command() -> int:
        return subprocess.call(COMMAND)

    results = [run_command() for _ in range(trial.count)]
    figures = _drain(trial, huey, huey.result_count)
    verify("commands that exited with 0", sum(result.get(preserve=True) == 0 for result in results), trial.count)
    return figures


def shell_unrecorded(trial: Trial) -> Figures:
    """With no result to store, huey syncs once for each command instead of twice."""
    huey = _open(trial)
    succeeded = FORKS.Value("i", 0)

    @huey.task()
    def run_command() -> None:
        subprocess.run(COMMAND, check=True)
        with succeeded.get_lock():
            succeeded.value += 1

    for _ in range(trial.count):
        run_command()
    return _drain(trial, huey, lambda: succeeded.value)


def _open(trial: Trial) -> SqliteHuey:
    return SqliteHuey(filename=str(trial.scratch / "huey.db"), fsync=True, timeout=60)


def _drain(trial: Trial, huey: SqliteHuey, count_finished: Callable[[], int]) -> Figures:
    huey.storage.close()  # a SQLite connection must not cross a fork
    workers_ready = FORKS.Barrier(SLOTS + 1, timeout=60)
    huey.on_startup("wait for the clock")(workers_ready.wait)

    def consume() -> None:
        huey.create_consumer(workers=SLOTS, worker_type=WORKER_TYPE, periodic=False).run()

    def all_finished() -> bool:
        return count_finished() == trial.count

    consumer = FORKS.Process(target=consume)
    consumer.start()
    try:
        workers_ready.wait()
        started = time.perf_counter()
        wait_until(all_finished, 60 + trial.count / 50)
        return trial.rate(time.perf_counter() - started)
    finally:
        os.kill(consumer.pid, signal.SIGINT)  # huey's graceful stop


if __name__ == "__main__":
    main(shell, shell_unrecorded)
