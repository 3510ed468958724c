"""Making, changing and deleting crons, which are stored jobs, and their logs, which are those jobs' runs."""

import os
from typing import Any

from tockd.dialects.calling import has
from tockd.dialects.sushee.objects import CLOCK_FIELDS, CRON, CRON_QUEUE, Row
from tockd.dialects.sushee.session import ALLOWANCE, Session
from tockd.dialects.sushee.values import Changes
from tockd.dialects.sushee.work import ORIGIN, job_of, title_of
from tockd.wire.errors import Forbidden, Invalid

_RANGES = dict(zip(CLOCK_FIELDS, (range(60), range(24), range(1, 32), range(1, 13), range(1, 8)), strict=True))
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


def create(session: Session, changes: Changes) -> int:
    session.allowance_for_each(1)
    name, paused = f"sushee-cron-{os.urandom(6).hex()}", _is_paused(changes, "disabled")
    session.call("job.revise", _storing([_job(session, name, {}, changes, paused)]) | {"paused": {name: paused}})
    job_id: int = CRON.select(session, [has("name", "=", name)], ())[0][0]["id"]
    return job_id


def update(session: Session, rows: list[Row], changes: Changes) -> None:
    paused = {row["name"]: _is_paused(changes, CRON.status_of(row)) for row in rows}
    jobs = [_job(session, row["name"], row["meta"], changes, paused[row["name"]]) for row in rows]
    changed = [job for job, row in zip(jobs, rows, strict=True) if job["meta"] != row["meta"]]
    session.call("job.revise", _as_read(rows) | _storing(changed) | {"paused": paused if changes.status else {}})


def delete(session: Session, rows: list[Row]) -> None:
    session.call("job.revise", _as_read(rows) | {"remove": [row["name"] for row in rows]})


def delete_logs(session: Session, rows: list[Row]) -> None:
    session.call("run.remove", {"ids": [row["id"] for row in rows]})


def _as_read(rows: list[Row]) -> dict[str, Any]:
    return {"revisions": {row["name"]: row["revision"] for row in rows}}


def _storing(jobs: list[dict[str, Any]]) -> dict[str, Any]:
    return {"apply": {"jobs": [{"job": job} for job in jobs], "origin": ORIGIN}} if jobs else {}


def _is_paused(changes: Changes, was: str) -> bool:
    if changes.status == "running" != was:
        raise Invalid("only the scheduler gives the STATUS running")
    return (changes.status or was) == "disabled"


def _job(session: Session, name: str, old: dict[str, Any], changes: Changes, paused: bool) -> dict[str, Any]:
    meta = changes.applied_to(old)
    is_new_work = any(meta.get(field) != old.get(field) for field in ("TYPE", "COMMAND"))
    if session.share is not None and meta.get("TYPE") == "nql" and is_new_work:
        raise Forbidden("stored NQL cannot write a CRON of the TYPE nql, which could go on making others for ever")
    times = {field: _numbers(field, str(meta.pop(field, ""))) for field in CLOCK_FIELDS}
    for field, numbers in times.items():
        if numbers:
            meta[field] = "".join(f"{one:0{1 if field == 'WEEKDAY' else 2}}," for one in numbers)
    own = {"name": name, "description": title_of(meta), "queue": CRON_QUEUE, "overlap": "skip"}
    return job_of(meta, ALLOWANCE, must_be_whole=not paused) | own | {"schedule": _schedule(times) | {"missed": "skip"}}


def _numbers(field: str, text: str) -> list[int]:
    known = {spelling: one for one in _RANGES[field] for spelling in (str(one), f"{one:02}")}
    given = [one.strip() for one in text.split(",") if one.strip()]
    for one in (one for one in given if one not in known):
        wanted = f"{_RANGES[field][0]} to {_RANGES[field][-1]}, with commas between, or nothing for every one"
        raise Invalid(f'{field} wants numbers from {wanted}; got "{one[:60]}"')
    return sorted({known[one] for one in given})


def _schedule(times: dict[str, list[int]]) -> dict[str, str]:
    listed = {field: ",".join(map(str, numbers)) for field, numbers in times.items()}
    if not (times["DAY"] and times["WEEKDAY"]):
        return {"cron": " ".join(listed[field] or "*" for field in CLOCK_FIELDS)}
    # A cron line would fire on either day, and here both must fit.
    every = {field: listed[field] or ",".join(map(str, _RANGES[field])) for field in CLOCK_FIELDS}
    weekdays = ",".join(_WEEKDAYS[one - 1] for one in times["WEEKDAY"])
    days = f"BYMONTH={every['MONTH']};BYMONTHDAY={every['DAY']};BYDAY={weekdays}"
    return {"rrule": f"FREQ=DAILY;{days};BYHOUR={every['HOUR']};BYMINUTE={every['MINUTE']}"}
