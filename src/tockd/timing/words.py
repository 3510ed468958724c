"""Schedules in plain English."""

from collections.abc import Iterable

from tockd.timing.calendars import DAY_NAMES
from tockd.timing.instants import DAY_SECONDS, clock_at, clock_text
from tockd.timing.rrule import Rule

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_UNITS = (("day", DAY_SECONDS), ("hour", 3600), ("minute", 60))
_MOST_TIMES_LISTED = 8


def interval_words(seconds: float) -> str:
    if seconds % (7 * DAY_SECONDS) == 0:
        return _every([(seconds // (7 * DAY_SECONDS), "week")])
    parts = []
    for unit, length in _UNITS:
        number, seconds = divmod(seconds, length)
        parts.append((number, unit))
    return _every([part for part in (*parts, (seconds, "second")) if part[0]])


def length_words(seconds: float) -> str:
    words = interval_words(seconds).removeprefix("Every ")
    return words if words[0].isdigit() else f"1 {words}"


def month_words(months: int, day: int | None) -> str:
    every = _every([(months // 12, "year") if months % 12 == 0 else (months, "month")])
    return f"{every} on the {_ordinal(day)} day of the month" if day else every


def business_day_words(numbers: Iterable[int]) -> str:
    return f"On the {_ordinals(numbers)} business day of each month"


def rule_words(rule: Rule) -> str:
    words = [_every([(rule.interval, rule.period)])]
    if rule.months:
        words.append(f"in {_listed(MONTH_NAMES[month - 1] for month in rule.months)}")
    if rule.weeks:
        words.append(f"in the {_ordinals(rule.weeks)} week")
    if rule.year_days:
        words.append(f"on the {_ordinals(rule.year_days)} day of the year")
    if rule.month_days:
        words.append(f"on the {_ordinals(rule.month_days)} day of the month")
    if rule.weekdays:
        names = [f"the {_ordinal(which)} {DAY_NAMES[day]}" if which else DAY_NAMES[day] for day, which in rule.weekdays]
        words.append(
            f"if it is {_listed(names, 'or')}" if rule.month_days or rule.year_days else f"on {_listed(names)}"
        )
    text = " ".join(words + _time_words(rule))
    if rule.positions:
        text += f", only the {_ordinals(rule.positions)} of these in each {rule.period}"
    if rule.start:
        text += f", from {rule.start}" + (f" in {rule.zone}" if rule.zone and rule.start.offset is None else "")
    if rule.count:
        text += ", once" if rule.count == 1 else f", {rule.count} times"
    return text + (f", until {rule.until}" if rule.until else "")


def _time_words(rule: Rule) -> list[str]:
    if rule.tick == DAY_SECONDS and rule.hours and rule.minutes:
        times = [h * 3600 + m * 60 + s for h in rule.hours for m in rule.minutes for s in rule.seconds or (0,)]
        if len(times) <= _MOST_TIMES_LISTED:
            return [f"at {_listed(clock_text(clock_at(seconds)) for seconds in times)}"]
    parts = (("at second", rule.seconds), ("at minute", rule.minutes), ("in hour", rule.hours))
    return [f"{lead} {_listed(map(str, numbers))}" for lead, numbers in parts if numbers]


def _every(parts: list[tuple[float, str]]) -> str:
    if len(parts) == 1 and parts[0][0] == 1:
        return f"Every {parts[0][1]}"
    return "Every " + _listed(f"{number:.7g} {unit}{'' if number == 1 else 's'}" for number, unit in parts)


def _ordinals(numbers: Iterable[int]) -> str:
    return _listed(map(_ordinal, sorted(set(numbers), key=lambda number: (number < 0, number))))


def _ordinal(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_ordinal(-number)} to last"
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return "first" if number == 1 else f"{number}{suffix}"


def _listed(items: Iterable[str], joint: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {joint} {last}" if others else last
