"""Processes are killed at random, and the jobs' own evidence is held against the record."""

import contextlib
import random
from collections import Counter
from pathlib import Path

from faults import functions
from faults.tools import crash, kill
from harness import eventually

NOTE = "echo $TOCKD_RUN_ID $TOCKD_ATTEMPT >> attempts; sleep 0.02; echo $TOCKD_RUN_ID >> completed"
ROUNDS = 8


def supervisors(site):
    """Keepers, workers and the processes that call functions."""
    found = []
    for pid in site.processes():
        with contextlib.suppress(OSError):
            if b"worker" in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(pid)
    return found


def actions(view):
    return [action for step in view["steps"] for action in actions(step)] if view["steps"] else [view]


def test_nothing_is_dropped_or_silently_repeated(site):
    chance = random.Random(2027)
    scheduler = site.serve("--slots", 4)
    at_most_once, repeatable = [], []
    for _ in range(ROUNDS):
        seen = len(site.lines("attempts"))
        at_most_once += site.client.submit_many([{"shell": NOTE}] * 4 + [{"steps": [{"shell": NOTE}] * 3}])
        repeatable += site.client.submit_many([{"shell": NOTE, "on_lost": "retry", "retry": ROUNDS}] * 2)
        repeatable += functions.attempt_noted.options(retry=ROUNDS).map(range(20))
        wanted = seen + chance.randint(1, 20)
        eventually(lambda: len(site.lines("attempts")) >= wanted)  # noqa: B023 (called at once)
        victims = supervisors(site)
        kill(*random.Random(chance.random()).sample(victims, min(len(victims), chance.randint(0, 3))))
        if chance.random() < 0.4:
            crash(scheduler)
            scheduler = site.serve("--slots", 4)
    site.client.wait(timeout=60)

    attempts = [tuple(map(int, line.split())) for line in site.lines("attempts")]
    starts, completed = Counter(run_id for run_id, _ in attempts), set(map(int, site.lines("completed")))
    assert len(attempts) == len(set(attempts))
    for view in (run.info() for run in repeatable):
        assert (view["state"], view["id"] in completed) == ("succeeded", True)
        assert (view["id"], view["attempt"]) in attempts
        assert [attempt["reason"] for attempt in view["attempts"][:-1]] == ["lost"] * (view["attempt"] - 1)
    for view in (action for run in at_most_once for action in actions(run.info())):
        if view["state"] == "succeeded":
            assert (starts[view["id"]], view["id"] in completed) == (1, True)
        else:
            assert (view["reason"], starts[view["id"]]) in [("lost", 0), ("lost", 1), ("earlier_step_failed", 0)]
