"""Times the console's pages for jobs and the site, over HTTP, beside a long history and many jobs and variables.

    python -m benchmarks.site_pages [--runs N] [--jobs N] [--home DIR]

A home that is given is filled once and kept. Each figure is the median of five requests, in milliseconds.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx2

from benchmarks.listings import LOT, add_lot, median_ms
from tockd.engine.site import Site
from tockd.model.identity import SCHEDULER
from tockd.ops.dispatch import dispatch
from tockd.ops.service import Service
from tockd.store import variables
from tockd.store.connection import Access
from tockd.wire.home import Home

PAGES = """jobs jobs?offset=9000 jobs?name=b-99 jobs?only=failing jobs/job-7 jobs/job-7?version=1 variables
    variables?name=99 variables/v7 queues messages messages?dead=true batches nodes audit audit?all=1 audit?about=none
    tokens forecast/2030-01-07 forecast"""


def fill(call, service, runs, jobs):
    given = [{"name": f"job-{n}", "schedule": f"{n % 60} 6 * * {n % 5 + 1}", "shell": "true"} for n in range(jobs)]
    call("job.apply", {"jobs": [{"job": job} for job in given]})
    for number in range(lots := runs // LOT):
        service.transact(Access.WRITE, SCHEDULER, partial(add_lot, number, lots))

    def add_variables(tx):
        for n in range(jobs):
            variables.put(tx.db, f"v{n}", n, tx.actor, tx.now, None, tx.actor)

    service.transact(Access.WRITE, SCHEDULER, add_variables)
    call("message.publish", {"queue": "inbox", "messages": [{"data": n} for n in range(jobs)]})
    for role in ("admin", "viewer"):
        call("user.add", {"name": f"the-{role}", "role": role})


def logged_in(call, url, role):
    http = httpx2.Client(base_url=url, headers={"origin": url}, timeout=60, trust_env=False)
    http.post("/login", data={"do": "link", "secret": call("user.link", {"name": f"the-{role}"})["secret"]})
    return http


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--home")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = args.home or f"{folder}/home"
        is_new = not Path(home).exists()
        service = Service(Site(Home(home), None))
        call = partial(dispatch, service, SCHEDULER)
        if is_new:
            fill(call, service, args.runs, args.jobs)
        command = [sys.executable, "-m", "tockd", "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env={"TOCKD_HOME": home}, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(line for line in server.stderr if "is up" in line).split()[-1]
                users = [logged_in(call, url, role) for role in ("admin", "viewer")]
                time.sleep(2)
                print(f"{'':26}{'admin':>8}{'viewer':>8}")
                for page in PAGES.split():
                    times = [median_ms(lambda: http.get(page).raise_for_status()) for http in users]  # noqa: B023
                    print(f"{page:26}" + "".join(f"{ms:8.1f}" for ms in times), flush=True)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
