"""Workers, consumers and the scheduler are killed at random: nothing is lost, and no report is doubled."""

import json
import os
import random
import subprocess
import sys
from collections import Counter

from faults import functions
from faults.test_random_kills import supervisors
from faults.tools import crash, kill
from harness import eventually

ROUNDS, SEED = int(os.environ.get("KILL_ROUNDS", "5")), int(os.environ.get("KILL_SEED", "2027"))
PERSISTENT = {"on_lost": "retry", "retry": {"times": 10 * ROUNDS, "delay": 0}}
CONSUMER = """
import time, tockd
for message in tockd.connect().consume("leased", lease=0.5, prefetch=3):
    with open("consumed", "a") as file:
        file.write(f"{message.id} {message.attempt}\\n")
    time.sleep(0.005)
    try:
        message.ack()
    except tockd.Conflict:
        pass
"""
# Each writes its evidence in one rename, which a kill cannot cut in half.
KEEP_INPUT = 'cp "$TOCKD_INPUT" "part-$$"; mv "part-$$" "{}/$TOCKD_RUN_ID"'


def test_nothing_is_lost_and_each_report_is_sent_once(site):
    chance, client = random.Random(SEED), site.client
    for folder in ("fed", "flushes", "reports"):
        (site.folder / folder).mkdir()
    batch = {"size": 4, "max_wait": 0.2, "parallel": 2, "report_to": "report"}
    batch["flush"] = {"shell": KEEP_INPUT.format("flushes"), **PERSISTENT}
    client.apply(
        {"name": "report", "shell": KEEP_INPUT.format("reports"), **PERSISTENT},
        {"name": "feed", "consume": "fed", "shell": KEEP_INPUT.format("fed"), "batch": batch},
    )

    def consumer():
        return subprocess.Popen([sys.executable, "-c", CONSUMER])

    def kept(folder):
        return {int(path.name): json.loads(path.read_text()) for path in (site.folder / folder).iterdir()}

    scheduler, consumers = site.serve("--slots", 4), [consumer(), consumer()]
    tasks, leased, fed, members = [], [], [], []
    try:
        for _ in range(ROUNDS):
            wanted = len(site.lines("attempts")) + len(site.lines("consumed")) + chance.randint(1, 40)
            leased += client.publish_many("leased", [{}] * 15, retry=PERSISTENT["retry"])
            fed += client.publish_many("fed", [{}] * 6, retry=PERSISTENT["retry"])
            task = functions.attempt_noted.options(retry=10 * ROUNDS)
            tasks += task.map(range(15))
            with client.batch(report_to="report") as together:
                members += task.options(batch=together).map(range(10))
            eventually(lambda: len(site.lines("attempts")) + len(site.lines("consumed")) >= wanted)  # noqa: B023
            victims = supervisors(site)
            kill(*random.Random(chance.random()).sample(victims, min(len(victims), chance.randint(0, 3))))
            if chance.random() < 0.6:
                crash(consumers.pop(chance.randrange(2)))
                consumers.append(consumer())
            if chance.random() < 0.5:
                crash(scheduler)
                scheduler = site.serve("--slots", 4)
        client.wait(leased, timeout=60)
        client.wait(timeout=60)
        assert [one.poll() for one in consumers] == [None, None]
    finally:
        for one in consumers:
            crash(one)

    assert {run.state for run in tasks + leased + fed + members} == {"succeeded"}
    assert {run.id for run in tasks + members} == set(map(int, site.lines("completed")))
    assert set(Counter(site.lines("consumed")).values()) == {1}  # no delivery went to two consumers
    assert {int(line.split()[0]) for line in site.lines("consumed")} == {run.id for run in leased}

    reports, batches = kept("reports"), client.call("batch.list", {"limit": 10_000})
    assert {run_id: report["id"] for run_id, report in reports.items()} == {one["report"]: one["id"] for one in batches}
    assert client.count(job="report") == len(batches)
    reported = [member["id"] for report in reports.values() for member in report["members"]]
    fed_runs = [view["id"] for view in client.runs(job="feed", limit=10_000)]
    assert sorted(reported) == sorted([run.id for run in members] + fed_runs)
    flushed = [
        one["id"] for flush in kept("flushes").values() for one in flush["members"] if one["state"] == "succeeded"
    ]
    handled = kept("fed")
    assert sorted(handled[run_id]["id"] for run_id in flushed) == [run.id for run in fed]
