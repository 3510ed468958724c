"""`forecast`."""

from __future__ import annotations

from collections import Counter
from datetime import date, datetime
from itertools import groupby
from operator import itemgetter
from zoneinfo import ZoneInfo

from tockd.cli.command import Command, given, note
from tockd.cli.text import table
from tockd.wire.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View


def forecast(command: Command) -> None:
    command.add_argument("period", metavar="DAY|MONTH", nargs="?", help="YYYY-MM-DD, YYYY-MM, today or tomorrow")
    command.add_argument("--from", dest="first", metavar="DAY", help="the first day (default: today)")
    command.add_argument("--to", dest="last", metavar="DAY", help="the last, which is included")
    command.add_argument("--job", metavar="NAME", help="show only this job")
    args = command.parse()
    if args.period and (args.first or args.last):
        raise Invalid("give a day or a month, or --from and --to, but not both")
    args.first = args.period or args.first
    seen = command.call("site.forecast", given(args, "first", "last", "job"))
    command.show(seen, lambda: _in_words(seen))
    for text in seen["notes"]:
        note(text)


def _in_words(seen: View) -> str:
    zone = ZoneInfo(seen["timezone"])
    parts = [f"Forecast for {' to '.join(dict.fromkeys((seen['first'], seen['last'])))} ({zone})"]
    for day, runs in groupby(seen["runs"], itemgetter("day")):
        rows = table(("START", "END", "TAKES", "JOB", "NOTES"), (_run_row(run, zone) for run in runs))
        parts.append(f"{date.fromisoformat(day):%a %Y-%m-%d}\n{rows}")
    if seen["folded"]:
        by_name = groupby(sorted(seen["folded"], key=itemgetter("name")), itemgetter("name"))
        folds = (_folded_row(list(days), zone, seen["first"]) for _, days in by_name)
        parts.append("Frequent\n" + table(("JOB", "RUNS", "FIRST", "LAST", "TAKES", "NOTES"), folds))
    if not (seen["runs"] or seen["folded"]):
        parts.append("nothing will run")
    if seen["deadlines"]:
        parts.append(_deadlines(seen, zone))
    return "\n\n".join(parts)


def _run_row(run: View, zone: ZoneInfo) -> tuple[str | None, ...]:
    mark = "?" if run["unknown"] else ""
    start, end = (_clock(time, zone, run["day"]) for time in (run["starts_at"] or run["due_at"], run["ends_at"]))
    notes = (
        run["outcome"] != "succeeded" and f"{run['outcome']}: {run['reason']}",
        run["cause"] != "schedule" and run["cause"],
        run["date"] != run["day"] and f"for {run['date']}",
        run["starts_at"] and run["waits_for"] and f"waits for {run['waits_for']}",
        run["starts_at"] and run["skipped_steps"] and f"skips {', '.join(run['skipped_steps'])}",
        run["unknown"],
    )
    takes = _length(run["usual_seconds"]) if run["starts_at"] else None
    return f"{start}{mark}", end and end + mark, takes, run["name"], "; ".join(filter(None, notes))


def _folded_row(days: list[View], zone: ZoneInfo, day: str) -> tuple[str | None, ...]:
    outcomes = sum((Counter(one["outcomes"]) for one in days), Counter[str]())
    others = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items() if outcome != "succeeded")
    shown_day = day if days[-1]["day"] == day else ""
    first, last = _clock(days[0]["first_at"], zone, shown_day), _clock(days[-1]["last_at"], zone, shown_day)
    return days[0]["name"], f"{outcomes.total():,}", first, last, _length(days[0]["usual_seconds"]), others


def _deadlines(seen: View, zone: ZoneInfo) -> str:
    """Over several days, those that are met are only counted."""
    counts = Counter(one["verdict"] for one in seen["deadlines"])
    heading = "Deadlines: " + ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(counts.items()))
    rows = [
        (_clock(one["at"], zone, ""), one["job"], one["verdict"], _clock(one["succeeds_at"], zone, ""), one["reason"])
        for one in seen["deadlines"]
        if one["verdict"] != "met" or seen["first"] == seen["last"]
    ]
    return f"{heading}\n{table(('DEADLINE', 'JOB', 'VERDICT', 'SUCCEEDS', 'WHY'), rows)}" if rows else heading


def _clock(rfc3339: str | None, zone: ZoneInfo, day: str) -> str | None:
    """With its date, unless that is `day`."""
    return rfc3339 and f"{datetime.fromisoformat(rfc3339).astimezone(zone):%Y-%m-%d %H:%M}".removeprefix(f"{day} ")


def _length(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    if seconds < 60:
        return "<1s" if seconds < 1 else f"{seconds:.0f}s"
    minutes = round(seconds / 60)
    return f"{minutes}m" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
