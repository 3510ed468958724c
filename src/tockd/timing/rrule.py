"""The text of an iCalendar recurrence rule (RFC 5545), read and checked."""

import re
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from tockd.timing.instants import DAY_SECONDS, FixedMoment, parse_fixed_moment
from tockd.timing.zones import find_zone
from tockd.wire.errors import did_you_mean

MAX_LENGTH = 2000
MAX_COUNT = 10_000

PERIODS = {
    "YEARLY": "year",
    "MONTHLY": "month",
    "WEEKLY": "week",
    "DAILY": "day",
    "HOURLY": "hour",
    "MINUTELY": "minute",
    "SECONDLY": "second",
}
_TICKS = {"hour": 3600, "minute": 60, "second": 1}
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_LISTS = {
    "BYSECOND": ("seconds", 0, 59),
    "BYMINUTE": ("minutes", 0, 59),
    "BYHOUR": ("hours", 0, 23),
    "BYMONTH": ("months", 1, 12),
    "BYMONTHDAY": ("month_days", -31, 31),
    "BYYEARDAY": ("year_days", -366, 366),
    "BYWEEKNO": ("weeks", -53, 53),
    "BYSETPOS": ("positions", -366, 366),
}
_PARTS = ("FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", *_LISTS)
_DTSTART = re.compile(r"DTSTART(?:;VALUE=[A-Z-]+|;TZID=([^:;]+))*[:=]([0-9TZ]+)")
_EXAMPLE = '"FREQ=MONTHLY;BYDAY=-1FR;BYHOUR=18"'


@dataclass(frozen=True)
class Rule:
    period: str
    interval: int = 1
    count: int | None = None
    start: FixedMoment | None = None
    until: FixedMoment | None = None
    zone: ZoneInfo | None = None  # the one that DTSTART names
    week_starts: int = 0
    weekdays: tuple[tuple[int, int], ...] = ()  # (0 for Monday, which of them or 0 for all)
    seconds: tuple[int, ...] = ()
    minutes: tuple[int, ...] = ()
    hours: tuple[int, ...] = ()
    months: tuple[int, ...] = ()
    month_days: tuple[int, ...] = ()
    year_days: tuple[int, ...] = ()
    weeks: tuple[int, ...] = ()
    positions: tuple[int, ...] = ()

    @property
    def tick(self) -> int:
        """The seconds in its period, and at most a day."""
        return _TICKS.get(self.period, DAY_SECONDS)

    @property
    def names_its_hours(self) -> bool:
        return bool(self.hours) or self.tick < DAY_SECONDS or bool(self.start and self.start.clock is not None)

    @property
    def follows_real_time(self) -> bool:
        """As a cron line does that has `*` for its hour or minute."""
        return (self.tick <= 3600 and not self.hours) or (self.tick <= 60 and not self.minutes)

    @property
    def repeats_within_day(self) -> bool:
        ticks = inside = 1
        for unit, size, chosen in ((3600, 24, self.hours), (60, 60, self.minutes), (1, 60, self.seconds)):
            if unit >= self.tick:
                ticks *= len(chosen) or size
            else:
                inside *= len(chosen) or 1
        several_ticks = ticks > 1 and self.tick * self.interval < DAY_SECONDS
        return several_ticks or (inside > 1 and len(self.positions) != 1)


def parse_rule(text: str) -> Rule:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a recurrence rule can have at most {MAX_LENGTH} characters")
    text = text.upper()
    if other := re.search("EXDATE|RDATE|EXRULE", text):
        raise ValueError(f"{other[0]} is not taken here; close dates in a calendar, or list several schedules")
    fields: dict[str, Any] = {}
    if found := _DTSTART.search(text):
        fields["start"] = parse_fixed_moment(found[2])
        if zone := found[1] or ("UTC" if found[2].endswith("Z") else None):
            fields["zone"] = find_zone(zone.strip('"'))
        text = text.replace(found[0], ";", 1)
    seen = set()
    text = re.sub(r"\s*([=,])\s*", r"\1", text.replace("RRULE:", ";"))
    for part in filter(None, re.split(r"[;\s]+", text)):
        name, _, value = part.partition("=")
        if name in seen:
            raise ValueError(f"{name} is given twice; for two rules, list two schedules")
        seen.add(name)
        fields.update(_read_part(name, value))
    if "period" not in fields:
        raise ValueError(f"a recurrence rule needs FREQ, as in {_EXAMPLE}")
    return _checked(Rule(**fields))


def _read_part(name: str, value: str) -> dict[str, Any]:
    if name in _LISTS:
        field, low, high = _LISTS[name]
        return {field: tuple(sorted({_number(name, item, low, high) for item in value.split(",")}))}
    match name:
        case "FREQ":
            return {"period": PERIODS[_one_of(name, value, tuple(PERIODS))]}
        case "INTERVAL":
            return {"interval": _number(name, value, 1, 1_000_000)}
        case "COUNT":
            return {"count": _number(name, value, 1, MAX_COUNT)}
        case "UNTIL":  # calendar programs write the year 9999 for "never"
            return {} if re.match(r"[3-9]\d{7}", value) else {"until": parse_fixed_moment(value)}
        case "WKST":
            return {"week_starts": _WEEKDAYS.index(_one_of(name, value, _WEEKDAYS))}
        case "BYDAY":
            return {"weekdays": tuple(sorted(set(map(_weekday, value.split(",")))))}
    advice = did_you_mean(name, _PARTS) or f"; write a rule such as {_EXAMPLE}"
    raise ValueError(f'unknown part "{name[:100]}" in the recurrence rule{advice}')


def _weekday(text: str) -> tuple[int, int]:
    name = text.lstrip("+-0123456789")
    which = text.removesuffix(name)
    return _WEEKDAYS.index(_one_of("BYDAY", name, _WEEKDAYS)), _number("BYDAY", which, -53, 53) if which else 0


def _one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f'{name} wants one of {", ".join(choices)}; got "{value[:100]}"{did_you_mean(value, choices)}')
    return value


def _number(name: str, text: str, low: int, high: int) -> int:
    if not re.fullmatch(r"[-+]?[0-9]+", text) or not low <= int(text) <= high or (low < 0 and int(text) == 0):
        raise ValueError(f'{name} wants a number from {low} to {high:,}{", not 0" if low < 0 else ""}; got "{text}"')
    return int(text)


def _checked(rule: Rule) -> Rule:
    furthest = max((abs(which) for _, which in rule.weekdays), default=0)
    if furthest and rule.period not in ("month", "year"):
        raise ValueError("a numbered BYDAY, such as 2TU, needs FREQ=MONTHLY or FREQ=YEARLY")
    if furthest > 5 and (rule.period == "month" or rule.months):
        raise ValueError("a month has at most 5 of each weekday, so BYDAY can count to 5")
    if rule.weeks and rule.period != "year":
        raise ValueError("BYWEEKNO needs FREQ=YEARLY")
    return rule
