"""The trial itself: load and faults side by side, then calm, then the verdict."""

import argparse
import contextlib
import json
import shutil
import sys
import time
from collections import Counter
from pathlib import Path

import tockd
from trial import load
from trial.accounts import QUERIES, Evidence, Record
from trial.checker import check
from trial.faults import Faults
from trial.site import Site

_SILENCE = 3.0
_SLOTS = 6
_MOST_REQUESTS_WAITING = 12
_LEAST_BETWEEN_FAULTS = 0.05
_MOST_SHOWN = 5


def run(options: argparse.Namespace) -> int:
    began = time.monotonic()
    with contextlib.ExitStack() as closing:
        site = Site(closing, options.store, fragile=True, package=options.package)
        site.add_nodes(options.nodes, _SLOTS, load.settings() | {"silence": f"{_SILENCE}s"})
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            closing.callback(_keep_files, site, options.keep)
        if not site.nodes[0].disk.is_small:
            print("No disk is filled: mounting a tmpfs needs root.")
        if not site.nodes[0].clock:
            print("No clock is stepped: that needs a C compiler.")
        site.start_load(clients=max(2, options.nodes))
        faults = Faults(site, options.seed, _SILENCE)
        was_whole = _storm(site, faults, options)
        faults.cure(everything=True)
        left = _calm(site, options.patience)
        tables = dict(zip(QUERIES, site.read(*QUERIES.values()), strict=True))
        tables |= {"killed": faults.killed, "orphaned": faults.orphaned, "left": left}
        with site.evidence.open() as lines:
            evidence, record = Evidence(lines), Record(tables)
        _describe(evidence, record, faults, time.monotonic() - began)
        is_kept = verdict(evidence, record)
        if not was_whole:
            print(f"The trial was cut short: work stood still for {options.patience:g} seconds.")
        if options.keep:
            (options.keep / "record.json").write_text(json.dumps(tables))
    return 0 if is_kept and was_whole else 1


def verdict(evidence: Evidence, record: Record) -> bool:
    found = check(evidence, record)
    for promise, breaches in found.items():
        print(f"{'BROKEN' if breaches else 'kept':7}{promise.replace('_', ' ')}")
        for breach in breaches[:_MOST_SHOWN]:
            print(f"         {breach}")
        if len(breaches) > _MOST_SHOWN:
            print(f"         and {len(breaches) - _MOST_SHOWN:,} more")
    return not any(found.values())


def _storm(site: Site, faults: Faults, options: argparse.Namespace) -> bool:
    """Faults keep pace with the runs that have been accepted, until there have been enough of both."""
    requests, accepted, told, has_begun = load.requests(options.seed), 0, 0, False
    moved_at = fault_at = time.monotonic()
    with site.evidence.open("rb") as evidence, site.evidence.open("ab", buffering=0) as diary:
        while (injected := faults.counts.total()) < options.faults or accepted < options.runs:
            site.keep_up()
            faults.cure()
            now = time.monotonic()
            lines = evidence.readlines()
            has_begun = has_begun or any(line.startswith(b"end ") for line in lines)
            if news := sum(line.count(b" ") - 1 for line in lines if line.startswith(b"accepted ")):
                accepted, moved_at = accepted + news, now
            if now - moved_at > options.patience or (not has_begun and now - fault_at > options.patience):
                return False
            for _ in range(_MOST_REQUESTS_WAITING - site.requests_waiting):
                # Runs that got far ahead would meet no fault.
                if accepted * options.faults <= (injected + 10) * options.runs or now - moved_at > 1:
                    site.send(next(requests))
            is_due = injected < options.faults and injected * options.runs < accepted * options.faults
            if is_due and has_begun and now >= fault_at:
                if fault := faults.inject():
                    diary.write(f"fault {fault}\n".encode())
                fault_at = time.monotonic() + _LEAST_BETWEEN_FAULTS
            if injected // 100 > told:
                told = injected // 100
                print(f"{injected:,} faults, {accepted:,} runs", file=sys.stderr, flush=True)
            time.sleep(0.01)
    return True


def _calm(site: Site, patience: float) -> list[str]:
    """Lets all work end and stops the schedulers. Returns the processes that stay."""

    def pause_schedules() -> bool:
        with contextlib.suppress(tockd.Error), site.connect(site.nodes[0]) as client:
            for name in load.SCHEDULES:
                client.call("job.pause", {"name": name, "paused": True})
            return True
        return False

    def in_hand() -> int:
        tables = ("line", "claims", "batches WHERE ended_at IS NULL")
        return sum(rows[0][0] for rows in site.read(*(f"SELECT count(*) FROM {table}" for table in tables)))

    def drain() -> None:
        for _ in range(20):  # for as long as it gets on
            before = in_hand()
            if site.wait_until(lambda: not in_hand(), patience, pause=0.2) or in_hand() >= before:
                return

    def left() -> list[str]:
        return [f"{one.role} {one.pid}" for one in site.family.members() if one.role != "postgres"]

    site.wait_until(lambda: not site.requests_waiting and all(map(site.status, site.nodes)), patience)
    site.wait_until(pause_schedules, patience)
    submitters = site.end_requests()
    site.wait_until(lambda: site.family.living.isdisjoint(submitters), patience)
    drain()
    site.stop(*site.clients, *(node.scheduler for node in site.nodes))
    site.wait_until(lambda: not left(), patience)
    return left()


def _describe(evidence: Evidence, record: Record, faults: Faults, seconds: float) -> None:
    print(f"{faults.counts.total():,} faults over {len(record.runs):,} runs in {seconds:.0f} s")
    print("Faults:", ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in faults.counts.most_common()))
    tops = (run for run in record.runs.values() if not run.parent_id)
    kinds = Counter(run.job or (run.key or run.name or "").partition("-")[0] for run in tops)
    print("Top-level runs:", ", ".join(f"{kind} {count:,}" for kind, count in kinds.most_common()))
    lost = [one for one in record.attempts.values() if one.reason == "lost"]
    moved = sum("fell silent" in one.error for one in lost)
    unanswered = len(evidence.said["asked"]) - len(evidence.said["accepted"])
    print(f"Attempts lost: {len(lost):,}, of which {moved:,} with a silent node. Requests unanswered: {unanswered:,}")


def _keep_files(site: Site, folder: Path) -> None:
    for path in (site.evidence, *site.folder.glob("*.log")):
        shutil.copy(path, folder)
    for node in site.nodes:
        if (log := node.home / "scheduler.log").exists():
            shutil.copy(log, folder / f"{node.name}-workers.log")
