"""Times, durations and sizes as a person reads them. These are the templates' filters."""

import contextlib
import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup

_INSTANT = re.compile(r"\b2\d{3}-\d\d-\d\dT[\d:.]{8,15}Z")
_NEAR_DAYS = {-1: "yesterday ", 0: "", 1: "tomorrow "}


def seconds_of(instant: str) -> float:
    return datetime.fromisoformat(instant).timestamp()


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    for size, unit, part, small in ((86_400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size:,} {unit}" + (f" {rest} {small}" if rest else "")
    return f"{whole} s"


def clock(instant: str | float, now: datetime, seconds: bool = False) -> str:
    """In the zone of `now`, with as much of the date as is needed."""
    local = datetime.fromtimestamp(seconds_of(instant) if isinstance(instant, str) else instant, now.tzinfo)
    day = _NEAR_DAYS.get((local.date() - now.date()).days)
    if day is None:
        day = f"{local.day} {local:%b}{'' if local.year == now.year else f' {local.year}'}, "
    return day + local.strftime("%H:%M:%S" if seconds else "%H:%M")


@pass_context
def when(context: Context, instant: str | None, seconds: bool = False) -> str:
    return _time(context, instant, clock(instant, context["visit"].now, seconds)) if instant else ""


@pass_context
def ago(context: Context, instant: str | None) -> str:
    if not instant:
        return ""
    past = context["visit"].now.timestamp() - seconds_of(instant)
    rough = " ".join(duration(max(abs(past), 10)).split()[: 4 if 3600 <= abs(past) < 36_000 else 2])
    words = f"{rough} ago" if past > 0 else f"in {rough}"
    return _time(context, instant, words if abs(past) >= 10 else "just now" if past >= 0 else "in a moment")


@pass_context
def took(context: Context, run: dict[str, Any]) -> str:
    """So far, if it has not ended."""
    if not run["started_at"]:
        return ""
    end = seconds_of(run["ended_at"]) if run["ended_at"] else context["visit"].now.timestamp()
    return duration(end - seconds_of(run["started_at"]))


def _time(context: Context, instant: str, words: str) -> str:
    local = datetime.fromisoformat(instant).astimezone(context["visit"].zone)
    return Markup('<time datetime="{}" title="{}">{}</time>').format(instant, f"{local:%a %Y-%m-%d %H:%M:%S %Z}", words)


@pass_context
def local_times(context: Context, text: str) -> str:
    """The operations' own sentences give instants in UTC."""
    with contextlib.suppress(ValueError):  # a user's text that only looks like one
        return _INSTANT.sub(lambda found: clock(found[0], context["visit"].now, seconds=True), text)
    return text


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5 or unit == "GB":
            break
        count /= 1000
    return f"{count:,.1f} {unit}" if count < 10 and unit != "bytes" else f"{count:,.0f} {unit}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def as_text(value: Any, most: int = 20_000) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text if len(text) <= most else f"{text[:most]}…"


FILTERS: dict[str, Callable[..., Any]] = {
    "when": when,
    "ago": ago,
    "clock": clock,
    "local_times": local_times,
    "took": took,
    "duration": duration,
    "size": size,
    "counted": counted,
    "number": "{:,}".format,
    "text": as_text,
}
