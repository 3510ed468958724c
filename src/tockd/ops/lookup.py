"""From what a user typed to the thing meant, or an error that says what is wrong with it."""

from typing import Any
from zoneinfo import ZoneInfo

from tockd.config.library import expand_uses
from tockd.engine.site import Site
from tockd.engine.transaction import Transaction
from tockd.model.definition import Definition, Origin
from tockd.model.run import Run
from tockd.store import jobs, runs
from tockd.store.jobs import StoredJob
from tockd.timing.instants import parse_moment
from tockd.wire.errors import Conflict, Invalid, NotFound, did_you_mean


def definition_of(mapping: Any, origin: Origin, site: Site) -> Definition:
    folder = mapping.get("dir") if isinstance(mapping, dict) else None
    expanded = expand_uses(mapping, site.settings, site.home, folder if isinstance(folder, str) else None)
    return Definition(expanded, origin)


def no_such_run(run_id: int) -> NotFound:
    return NotFound(f"there is no run {run_id}")


def run_with(tx: Transaction, run_id: int) -> Run:
    if not (run := runs.find(tx.db, run_id)):
        raise no_such_run(run_id)
    return run


def top_level_run(tx: Transaction, run_id: int) -> Run:
    run = run_with(tx, run_id)
    if run.root_id:
        raise Conflict(f"run {run_id} is a step; name the whole run, {run.root_id}")
    return run


def unfinished_tree(tx: Transaction, run: Run) -> list[Run]:
    found = [run]
    for one in found:  # grows as it goes
        if one.kind == "group":
            found += runs.get_many(tx.db, runs.unfinished_children(tx.db, one.id))
    return found


def job_named(tx: Transaction, name: str) -> StoredJob:
    if not (job := jobs.find(tx.db, name)):
        raise NotFound(f'there is no job "{name}"{did_you_mean(name, (job.name for job in jobs.every(tx.db)))}')
    return job


def moment(tx: Transaction, text: str, zone: ZoneInfo, key: str = "at") -> int:
    try:
        return parse_moment(text, tx.now, zone)
    except ValueError as error:
        raise Invalid.listing([((key,), str(error))]) from None
