"""The lines of the run log and the variable log, which are laid out as Xi-Batch's are."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from tockd.dialects.xi.site_names import xi_name
from tockd.dialects.xi.tables import one_line
from tockd.engine.rights import whole_run
from tockd.engine.transaction import Transaction
from tockd.model.run import Run
from tockd.store import jobs, runs, variables
from tockd.wire.spans import from_spans

Change = dict[str, Any]

_OF_RUNS = {
    **dict.fromkeys(("run.waiting", "run.held"), "create"),
    "run.running": "start",
    "run.succeeded": "completion",
    "run.failed": "error",
    "run.aborted": "abort",
    "run.cancelled": "cancellation",
    "run.edited": "change",
    "run.removed": "delete",
}
_OF_JOBS = {"job.created": "create", "job.updated": "change", "job.removed": "delete"}
_CAUSES = {what: word for what, word in _OF_RUNS.items() if word not in ("create", "change", "delete")}
_OF_SHARING = {"owner": "chown", "group": "chgrp", "mode": "chmod"}


def run_lines(tx: Transaction, at: int, change: Change) -> Iterator[str]:
    """Date, time, job number, title, event, user, group, priority, load."""
    what = change["what"]
    if word := _OF_JOBS.get(what):
        if word != "delete" and (job := jobs.find(tx.db, change["job"])):
            given = tx.definition(job.definition).job
            title, work = _title(given.meta, job.name), (given.priority or 0, given.load or 0)
            yield _line(tx, at, job.id, title, word, job.owner, job.owner_group, *work)
        else:
            yield _line(tx, at, change.get("id"), change["job"], word, change["by"], None, None, None)
    elif what == "run.removed":
        yield from (_line(tx, at, one, None, "delete", change["by"], *[None] * 3) for one in from_spans(change["runs"]))
    elif word := _OF_RUNS.get(what):
        for run in runs.get_many(tx.db, from_spans(change["runs"])):
            definition = tx.definition(run.definition)
            is_made_now = run.created_at == at and not run.job_id
            is_job = not (run.parent_id or run.kind == "message" or definition.origin.hook)
            if is_job and (word != "create" or is_made_now):
                load = definition.job.load or 0
                yield _line(tx, at, *_number_and_title(run), word, run.owner, run.owner_group, run.priority, load)


def variable_lines(tx: Transaction, at: int, changes: list[Change], place: int) -> Iterator[str]:
    """Date, time, name, operation, cause, user, group, value, job number, job title."""
    change = changes[place]
    name, run_id = change["variable"], change.get("run")
    words = {
        "variable.set": ["create" if change.get("new") else "assign"],
        "variable.removed": ["delete"],
        "variable.described": ["chcomment"],
        "variable.shared": [_OF_SHARING[key] for key in change.get("changed", ())],
    }.get(change["what"], [])
    if run_id and (run := runs.find(tx.db, run_id)):
        run = whole_run(tx, run)
        who, job = (run.owner, run.owner_group), _number_and_title(run)
    else:
        variable = variables.one(tx.db, name)
        who, job = (change["by"], variable and variable.owner_group), (run_id, None)
    cause = _cause(changes, place, run_id) if run_id else "manual"
    return (_line(tx, at, xi_name(name), word, cause, *who, change.get("value"), *job) for word in words)


def _cause(changes: list[Change], place: int, run_id: int) -> str:
    """A run's assignments are made in the transaction that starts or ends it, beside that change."""
    for distance in range(1, len(changes)):
        for other in (changes[index] for index in (place + distance, place - distance) if 0 <= index < len(changes)):
            if other["what"] in _CAUSES and any(first <= run_id <= last for first, last in other["runs"]):
                return _CAUSES[other["what"]]
    return "start"


def _number_and_title(run: Run) -> tuple[int | None, str | None]:
    return run.job_id or run.id, _title(json.loads(run.meta or "{}"), run.name)


def _title(meta: dict[str, Any] | None, name: str | None) -> str | None:
    own = (meta or {}).get("xi")
    return own.get("title") if isinstance(own, dict) else name


def _line(tx: Transaction, at: int, *fields: object) -> str:
    when = datetime.fromtimestamp(at // 1_000_000, tx.site.settings.zone)
    texts = ("" if field is None else one_line(field).replace("|", r"\x7c") for field in fields)
    return f"{when:%d/%m/%Y|%H:%M:%S}|{'|'.join(texts)}\n"
