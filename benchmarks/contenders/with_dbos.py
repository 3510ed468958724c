"""DBOS on SQLite: one workflow, run in the caller's own process, that checkpoints each step."""

import sqlite3
import subprocess
import time
from contextlib import closing

from dbos import DBOS, SetWorkflowID

from trial import COMMAND, WARM_UP_STEPS, Figures, Trial, main, verify


@DBOS.step()
def run_command() -> int:
    return subprocess.call(COMMAND)


@DBOS.workflow()
def run_chain(length: int) -> None:
    for _ in range(length):
        run_command()


def chain(trial: Trial) -> Figures:
    path = trial.scratch / "dbos.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        # Faster than the rollback journal that DBOS would use, and as durable. The file remembers it.
        connection.execute("PRAGMA journal_mode = WAL")
        verify("SQLite's default `synchronous` (2 is FULL)", connection.execute("PRAGMA synchronous").fetchone(), (2,))
    DBOS(config={"name": "benchmark", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})
    DBOS.launch()
    try:
        run_chain(WARM_UP_STEPS)
        started = time.perf_counter()
        with SetWorkflowID("measured"):
            run_chain(trial.count)
        seconds = time.perf_counter() - started
        steps = DBOS.list_workflow_steps("measured")
        verify("steps recorded with exit code 0", sum(step["output"] == 0 for step in steps), trial.count)
    finally:
        DBOS.destroy()
    return trial.milliseconds_each(seconds)


if __name__ == "__main__":
    main(chain)
