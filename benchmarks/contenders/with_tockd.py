"""tockd at its default settings, through its public client.

The peers' workers are up, with their code imported, before their clock starts. A few runs do that for tockd's.
"""

import time
from collections.abc import Callable

from noop_task import noop
from tockd_scheduler import command, command_json, serving
from trial import COMMAND, SLOTS, WARM_UP_STEPS, Figures, Trial, main, submit_calls, verify

import tockd

WARM_UP_RUNS = 32


def drain(trial: Trial) -> Figures:
    with serving(trial):
        return _drain_paused_queue(trial, lambda count: noop.map(range(count)))


def shell(trial: Trial) -> Figures:
    with serving(trial, "--slots", str(SLOTS)):
        client = tockd.connect()
        return _drain_paused_queue(trial, lambda count: client.submit_many([{"exec": COMMAND}] * count))


def submit(trial: Trial) -> Figures:
    with serving(trial):
        command("queue", "pause", "default")
        noop.submit(0)  # connects, as PgQueuer has before its clock starts
        started = time.perf_counter()
        for items in submit_calls(trial.count):
            noop.map(items)
        seconds = time.perf_counter() - started
        verify("runs waiting", tockd.connect().count(state="waiting"), 1 + trial.count)
    return trial.rate(seconds)


def chain(trial: Trial) -> Figures:
    with serving(trial):
        client = tockd.connect()
        client.submit({"steps": [{"exec": COMMAND}] * WARM_UP_STEPS}).wait()
        started = time.perf_counter()
        client.submit({"steps": [{"exec": COMMAND}] * trial.count}).wait()
        seconds = time.perf_counter() - started
        [newest] = command_json("ls", "--limit", "1")
        steps = command_json("show", str(newest["id"]))["steps"]
        verify("the chain's state", newest["state"], "succeeded")
        verify("steps recorded with exit code 0", sum(step["exit_code"] == 0 for step in steps), trial.count)
    return trial.milliseconds_each(seconds)


def _drain_paused_queue(trial: Trial, submit_runs: Callable[[int], object]) -> Figures:
    client = tockd.connect()
    submit_runs(WARM_UP_RUNS)
    client.wait()
    command("queue", "pause", "default")
    submit_runs(trial.count)
    verify("runs that succeeded before the clock started", client.count(state="succeeded"), WARM_UP_RUNS)
    started = time.perf_counter()
    client.call("queue.set", {"name": "default", "paused": False})
    client.wait()
    seconds = time.perf_counter() - started
    verify("runs that succeeded", client.count(state="succeeded") - WARM_UP_RUNS, trial.count)
    return trial.rate(seconds)


if __name__ == "__main__":
    main(drain, shell, submit, chain)
