"""tockd at its default settings, through its public client.

The peers' workers are up, with their code imported, before their clock starts. A few runs do that for tockd's.
"""

import time
from collections.abc import Callable
from typing import Any

from noop_task import noop, sometimes_long, stamp
from tockd_scheduler import command, command_json, serving

import tockd
from trial import (
    COMMAND,
    LONG_SLOTS,
    SLOTS,
    WARM_UP_STEPS,
    Figures,
    Trial,
    main,
    submit_calls,
    submit_while_idle,
    verify,
)

WARM_UP_RUNS = 32


def drain(trial: Trial) -> Figures:
    with serving(trial):
        return drain_functions(trial)


def shell(trial: Trial) -> Figures:
    with serving(trial, "--slots", str(SLOTS)):
        return drain_commands(trial)


def mixed(trial: Trial) -> Figures:
    with serving(trial, "--slots", str(LONG_SLOTS)), tockd.connect() as client:
        return _drain_paused_queue(trial, client, lambda count: sometimes_long.map(range(count)))


def submit(trial: Trial) -> Figures:
    calls = [list(map(trial.argument, items)) for items in submit_calls(trial.count)]
    return _submit(trial, noop.map, calls)


def single(trial: Trial) -> Figures:
    return _submit(trial, noop.submit, list(map(trial.argument, range(trial.count))))


def latency(trial: Trial) -> Figures:
    with serving(trial):
        stamp.submit(0).result()
        runs = []
        submitted = submit_while_idle(trial, lambda item: runs.append(stamp.submit(trial.argument(item))))
        return trial.median_delay(submitted, [run.result()[0] for run in runs])


def _submit(trial: Trial, call: Callable[[Any], object], arguments: list[Any]) -> Figures:
    with serving(trial):
        command("queue", "pause", "default")
        noop.submit(0)  # connects, as PgQueuer has before its clock starts
        started = time.perf_counter()
        for argument in arguments:
            call(argument)
        seconds = time.perf_counter() - started
        verify("runs waiting", tockd.connect().count(state="waiting"), 1 + trial.count)
    return trial.rate(seconds)


def chain(trial: Trial) -> Figures:
    with serving(trial):
        return _run_steps(trial)


def fanout(trial: Trial) -> Figures:
    with serving(trial, "--slots", str(SLOTS)):
        return _run_steps(trial, parallel=SLOTS)


def drain_functions(trial: Trial) -> Figures:
    arguments = list(map(trial.argument, range(max(trial.count, WARM_UP_RUNS))))
    with tockd.connect() as client:
        return _drain_paused_queue(trial, client, lambda count: noop.options(client=client).map(arguments[:count]))


def drain_commands(trial: Trial) -> Figures:
    with tockd.connect() as client:
        return _drain_paused_queue(trial, client, lambda count: client.submit_many([{"exec": COMMAND}] * count))


def _run_steps(trial: Trial, **keys: int) -> Figures:
    client = tockd.connect()
    client.submit({"steps": [{"exec": COMMAND}] * WARM_UP_STEPS, **keys}).wait()
    started = time.perf_counter()
    run = client.submit({"steps": [{"exec": COMMAND}] * trial.count, **keys}).wait()
    seconds = time.perf_counter() - started
    shown = command_json("show", str(run.id))
    verify("the workflow's state", shown["state"], "succeeded")
    verify("steps recorded with exit code 0", sum(step["exit_code"] == 0 for step in shown["steps"]), trial.count)
    return trial.milliseconds_each(seconds)


def _drain_paused_queue(trial: Trial, client: tockd.Client, submit_runs: Callable[[int], object]) -> Figures:
    earlier = client.count(state="succeeded") + WARM_UP_RUNS
    submit_runs(WARM_UP_RUNS)
    client.wait()
    command("queue", "pause", "default")
    submit_runs(trial.count)
    verify("runs that succeeded before the clock started", client.count(state="succeeded"), earlier)
    started = time.perf_counter()
    client.call("queue.set", {"name": "default", "paused": False})
    client.wait()
    seconds = time.perf_counter() - started
    verify("runs that succeeded", client.count(state="succeeded") - earlier, trial.count)
    return trial.rate(seconds)


if __name__ == "__main__":
    main(drain, mixed, shell, submit, single, latency, chain, fanout)
