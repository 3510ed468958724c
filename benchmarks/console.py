"""Times the console's pages beside a long history, and weighs the scheduler that has served them.

    python benchmarks/console.py [--runs N] [--rows N]

The history, and all but the first of a loop's rows, are written straight into the table. Each time is the median of
five requests over HTTP, with the processor time that the scheduler spent on one.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx2
from listings import JOBS, LOT, add_lot, median_ms

import tockd
from tockd.engine.site import Site
from tockd.model.identity import SCHEDULER
from tockd.ops.service import Service
from tockd.store import runs
from tockd.store.connection import Access
from tockd.wire.home import Home

SETTLING_SECONDS = 16
LISTS = "/ /?hours=48 /runs /runs?state=failed /runs?name=nothing /runs?job=job-7 /jobs /jobs/job-7 /forecast /queues"
LISTS += " /variables /messages /batches /nodes /audit /tokens"


def add_rows(row_id, count, tx):
    """The last one has failed, which is the worst place for it."""
    like = runs.get(tx.db, row_id)
    for like.state, ids in (("succeeded", tx.db.new_ids(count - 2)), ("failed", tx.db.new_ids(1))):
        runs.insert(tx.db, like, {"id": ids, "ordinal": ids})


def large_runs(client, service, rows):
    jobs = {
        "a loop": {"foreach": [{"email": "ada@example.org"}], "shell": "true"},
        "1,000 steps": {"parallel": 8, "steps": [{"shell": "true"}] * 1000},
        "a 300 MB log": {
            "shell": "head -c 300000000 < <(yes $'\\e[32mok\\e[0m a line of the usual length, more or less')"
        },
    }
    ids = {name: client.submit(job).id for name, job in jobs.items()}
    client.wait()
    first_row = client.call("run.show", {"id": ids["a loop"]})["steps"][0]["id"]
    service.transact(Access.WRITE, SCHEDULER, partial(add_rows, first_row, rows))
    return {name: f"/runs/{run_id}" for name, run_id in ids.items()}


def logged_in(client, url, role):
    client.call("user.add", {"name": role, "role": role})
    http = httpx2.Client(base_url=url, headers={"origin": url}, trust_env=False, timeout=60)
    http.post("/login", data={"do": "link", "secret": client.call("user.link", {"name": role})["secret"]})
    return http


def processor_ms(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def memory(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    whole, own = (int(re.search(rf"{name}:\s+(\d+)", status)[1]) / 1024 for name in ("VmRSS", "RssAnon"))
    return f"{whole:.0f} MB resident, {own:.0f} MB of it not mapped from files"


def start():
    subprocess.run([sys.executable, "-m", "tockd", "start", "--listen", "127.0.0.1:0"], check=True, capture_output=True)


def stop():
    subprocess.run([sys.executable, "-m", "tockd", "stop"], check=True, capture_output=True)


def measure(client, paths):
    status = client.call("site.status")
    users = [logged_in(client, status["url"], role) for role in ("admin", "viewer")]
    users[0].get("/login")  # as a browser would have
    time.sleep(SETTLING_SECONDS)
    print("idle:", memory(status["pid"]))
    print(f"{'ms':24}{'first':>8}{'admin':>8}{'cpu':>6}{'viewer':>8}{'cpu':>6}")
    for name, path in paths.items():
        began = time.perf_counter()
        reply = users[0].get(path)
        line = f"{name:24}{(time.perf_counter() - began) * 1000:8.0f}"
        for http in users:
            spent = processor_ms(status["pid"])
            line += f"{median_ms(partial(http.get, path)):8.0f}{(processor_ms(status['pid']) - spent) / 5:6.0f}"
        print(line if reply.status_code == 200 else f"{name:24} answers {reply.status_code}")
    print("after every page:", memory(status["pid"]))
    with ThreadPoolExecutor(6) as browsers:
        list(browsers.map(users[0].get, [*paths.values()] * 3))
    time.sleep(SETTLING_SECONDS)
    print("at rest, after six at a time:", memory(status["pid"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--rows", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TOCKD_HOME"] = f"{folder}/home"
        service, client = Service(Site(Home(), None)), tockd.connect()
        given = [{"job": {"name": f"job-{n}", "schedule": "0 6 * * *", "shell": "true"}} for n in range(JOBS)]
        client.call("job.apply", {"jobs": given})
        for number in range(lots := args.runs // LOT):
            service.transact(Access.WRITE, SCHEDULER, partial(add_lot, number, lots))
        start()
        try:
            paths = {path: path for path in LISTS.split()} | large_runs(client, service, args.rows)
            stop()
            start()
            measure(client, paths)
        finally:
            stop()


if __name__ == "__main__":
    main()
