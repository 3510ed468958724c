"""The mixed load at full speed, with no faults and a short `keep`: does anything grow?"""

import argparse
import contextlib
import os
import time
from pathlib import Path
from statistics import median

from trial import load
from trial.site import Site

_SLOTS = 8
_SAMPLES = 120
_SAMPLES_FOR_LINE = 6
_MOST_GROWTH = 0.05
_MB = 2**20
_COUNTS = ("SELECT coalesce(max(id), 0) FROM runs", "SELECT count(*) FROM receipts")
_COLUMNS = ("scheduler MB", "descriptors", "workers MB", "descriptors", "database MB", "files")


def run(options: argparse.Namespace) -> int:
    with contextlib.ExitStack() as closing:
        site = Site(closing, options.store, fragile=False, package=options.package)
        site.add_nodes(options.nodes, _SLOTS, load.settings() | {"keep": "10s"})
        site.start_load(clients=max(2, options.nodes))
        services = [*(node.scheduler for node in site.nodes), *site.clients]
        site.keep_up()
        pids, requests, samples, began = (
            [one.pid for one in services],
            load.requests(options.seed),
            [],
            time.monotonic(),
        )
        print(*(f"{title:>13}" for title in ("seconds", "last run id", "receipts", *_COLUMNS)))
        for number in range(1, _SAMPLES + 1):
            while time.monotonic() < began + options.seconds * number / _SAMPLES:
                site.keep_up()
                for _ in range(50 - site.requests_waiting):
                    site.send(next(requests))
                time.sleep(0.02)
            samples.append(_sample(site))
            if number % _SAMPLES_FOR_LINE == 0:
                [(last_id,)], [(receipts,)] = site.read(*_COUNTS)
                counts = (f"{count:13,.0f}" for count in (time.monotonic() - began, last_id, receipts))
                print(*counts, *(f"{value:13,.1f}" for value in samples[-1]), flush=True)
        if pids != [one.pid for one in services]:
            logs = dict.fromkeys(one.log for one in services)
            raise SystemExit("A scheduler or client ended:\n" + "".join(log.read_text()[-2000:] for log in logs))
    print(f"\nThe median of the middle third, and of the last. Flat is at most {_MOST_GROWTH:.0%} more.")
    names = ("scheduler memory", "scheduler descriptors", "worker memory", "worker descriptors", "database", "files")
    verdicts = [_judge(name, values) for name, values in zip(names, zip(*samples, strict=True), strict=True)]
    return 0 if all(verdicts) else 1


def _judge(name: str, values: tuple[float, ...]) -> bool:
    third = len(values) // 3
    middle, last = median(values[third:-third]), median(values[-third:])
    is_flat = last <= middle * (1 + _MOST_GROWTH)
    print(f"{'flat' if is_flat else 'GROWS':6}{name}: {middle:,.1f}, then {last:,.1f}")
    return is_flat


def _sample(site: Site) -> tuple[float, ...]:
    members = site.family.members()
    schedulers = [one.pid for one in members if one.role == "scheduler"]
    workers = [one.pid for one in members if one.role in ("keeper", "worker", "caller")]
    if site.url:
        size = site.read("SELECT pg_database_size(current_database())")[0][0][0]
    else:
        size = sum(path.stat().st_size for path in site.nodes[0].home.glob("tockd.db*"))
    files = sum(len(inner) + len(names) for node in site.nodes for _, inner, names in os.walk(node.home))
    return *_use_of(schedulers), *_use_of(workers), size / _MB, files


def _use_of(pids: list[int]) -> tuple[float, int]:
    """Their resident megabytes and their descriptors."""
    pages = descriptors = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return pages * os.sysconf("SC_PAGE_SIZE") / _MB, descriptors
