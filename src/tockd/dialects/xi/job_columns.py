"""The format codes of `btjlist`."""

from __future__ import annotations

import time
from functools import cache

from tockd.dialects.xi import modes
from tockd.dialects.xi.job_rows import MILLION, Job
from tockd.dialects.xi.job_settings import USUAL
from tockd.dialects.xi.job_times import HOLIDAY, month_comes_first
from tockd.dialects.xi.site_names import HOLIDAYS
from tockd.dialects.xi.tables import constant

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from tockd.client.transports import Transport
    from tockd.dialects.xi.tables import Columns

_DAY_MINUTES = 24 * 60


def queue_of(job: Job) -> str:
    queue, colon, _ = job.own.get("title", "").partition(":")
    return str(queue) if colon else ""


def priority_of(job: Job) -> int:
    given: int = job.own.get("priority") or USUAL["priority"]
    return given if job.priority is None else job.priority


def next_time(job: Job) -> int | None:
    """None for a job with no time. One that has stopped repeating shows when it last began."""
    return (job.due_at or job.started_at or job.own["time"] * MILLION) if "time" in job.own else None


def columns(shows_queue: bool) -> Columns:
    date, now = "%m/%d" if month_comes_first() else "%d/%m", int(time.time()) // 60

    @cache
    def spelled(minute: int, is_full: bool) -> str:
        short = "%H:%M" if abs(minute - now) < _DAY_MINUTES else date
        return time.strftime(f"{date}/%Y %H:%M" if is_full else short, time.localtime(minute * 60))

    def when(instant: int | None, is_full: bool = False) -> str:
        return spelled(instant // (60 * MILLION), is_full) if instant else ""

    @cache
    def holidays(scheduler: Transport) -> str:
        today = time.strftime("%Y-%m-%d")
        years = (int(today[:4]), int(today[:4]) + 1)
        days = [day for year in years for day in scheduler.call("calendar.days", {"name": HOLIDAYS, "year": year})]
        return ",".join(time.strftime(f"{date}/%Y", time.strptime(day, "%Y-%m-%d")) for day in days if day >= today)

    mode = cache(modes.spelled)
    return {
        "A": ("Arguments", _own("arguments", ",".join)),
        "C": ("Conditions", _each("conditions", lambda name, sign, value: f"{name}{sign}{constant(value)}")),
        "D": ("Directory", _own("directory")),
        "E": ("Environment", _environment),
        "G": ("Group", lambda job: job.owner_group),
        "H": ("Title", _own("title") if shows_queue else _own("title", _without_queue)),
        "I": ("Cmd Interp", _own("interpreter")),
        "L": ("Loadlev", _own("load")),
        "M": ("Mode", lambda job: mode(job.mode, True)),
        "N": ("Jobno", lambda job: job.id),
        "O": ("Orighost", _own("host")),
        "P": ("Progress", lambda job: job.progress),
        "R": ("Redirections", _own("redirections", ",".join)),
        "S": ("Assignments", _each("assignments", _assignment)),
        "T": ("Date/time", lambda job: when(next_time(job), True)),
        "U": ("User", lambda job: job.owner),
        "W": ("Ltime", lambda job: when((job.ended_at or job.started_at) if job.progress else next_time(job), True)),
        "X": ("Exit codes", lambda job: "N({},{}),E({},{})".format(*_own("normal")(job), *_own("error")(job))),
        "Y": ("Holidays", lambda job: holidays(job.scheduler) if HOLIDAY in job.own.get("avoid", ()) else ""),
        "a": ("Avoiding", _own("avoid", ",".join)),
        "b": ("Stime", lambda job: when(job.started_at)),
        "c": ("Cond", _each("conditions", lambda name, *_: name)),
        "d": ("Delt", lambda job: job.own.get("delete_hours")),
        "e": ("Export", _own("export")),
        "f": ("Etime", lambda job: when(job.ended_at)),
        "g": ("Grace", _own("grace", _length)),
        "h": ("Title", _own("title", _without_queue)),
        "i": ("Pid", _pid),
        "k": ("Ksig", lambda job: job.own.get("signal")),
        "l": ("Runtime", _own("run_time", _length)),
        "m": ("Umask", _own("umask", "{:03o}".format)),
        "o": ("Otime", lambda job: when(job.created_at)),
        "p": ("Pri", priority_of),
        "q": ("Queue", queue_of),
        "r": ("Repeat", _repeat),
        "s": ("Ass vars", _each("assignments", lambda _, name, *rest: name)),
        "t": ("Time", lambda job: when(next_time(job))),
        "u": ("Ulimit", _own("ulimit", "{:x}".format)),
        "w": ("Ifnp", lambda job: _own("late")(job) if job.is_job else ""),
        "x": ("Xit", lambda job: job.exit_code or 0),
        "y": ("Sig", lambda job: job.signal or 0),
    }


def _own(key: str, spell: Callable[[Any], str] | None = None) -> Callable[[Job], Any]:
    usual = USUAL[key]
    return (lambda job: spell(job.own.get(key, usual))) if spell else lambda job: job.own.get(key, usual)


def _each(key: str, spell: Callable[..., str]) -> Callable[[Job], str]:
    return lambda job: ",".join([spell(*one) for one in job.own[key]]) if key in job.own else ""


def _without_queue(title: str) -> str:
    return title.split(":", 1)[-1]


def _assignment(stages: str, name: str, sign: str, value: int | str) -> str:
    return f"{stages}:{name}{sign}{constant(value)}" if stages else f"{name}={value}"


def _length(seconds: int) -> str:
    minutes, rest = divmod(seconds, 60)
    if minutes >= 60:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if minutes else str(rest or "")


def _repeat(job: Job) -> str:
    if not (repeat := job.own.get("repeat")):
        return str(job.own.get("ending") or ("Retain" if "time" in job.own else ""))
    unit, rate, day = repeat
    return f"{unit}:{rate}:{day or time.localtime(job.own['time']).tm_mday}" if "Months" in unit else f"{unit}:{rate}"


def _environment(job: Job) -> str:
    saved = job.scheduler.call("work.show", {"id": job.id, "environment": True})["environment"]
    return ",".join(f"{name}={value}" for name, value in (saved or {}).items())


def _pid(job: Job) -> int | None:
    return job.scheduler.call("run.process", {"id": job.run})["pid"] if job.state == "running" else None
