"""The days that the events of an iCalendar file close."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo

from tockd.timing.instants import DAY_SECONDS
from tockd.timing.recurrence import Recurrence
from tockd.timing.rrule import parse_rule

# Some programs write a whole day as midnight to midnight, or to 23:59. A clock change takes an hour off that.
_WHOLE_DAY = timedelta(hours=22, minutes=59)
_NEEDED = (None, "", "DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
# Lines in which a trailing space cannot be text that goes on after a fold.
_DATED = ("BEGIN:", "END:", "STATUS", *filter(None, _NEEDED))


@dataclass
class _Event:
    name: str
    begins: set[date]
    rules: list[Recurrence]
    left_out: set[date]
    days: range  # those that it closes, counted from the day on which it begins

    def days_in(self, year: int) -> Iterator[date]:
        first, last = date(year, 1, 1).toordinal(), date(year, 12, 31).toordinal()
        begins = set(self.begins)
        for rule in self.rules:
            walls = rule.wall_times_after(datetime.fromordinal(max(1, first - self.days.stop)))
            begins.update(wall.date() for wall in takewhile(lambda wall: wall.year <= year, walls))
        for begin in map(date.toordinal, begins - self.left_out):
            closed = range(max(first, begin + self.days.start), min(last + 1, begin + self.days.stop))
            yield from map(date.fromordinal, closed)


def read_ics(text: str) -> Callable[[date], str | None]:
    """Gives the name of the event that closes a day. Events of less than a day close nothing."""
    components = _components(text)
    moved: dict[str, set[date]] = defaultdict(set)
    events = []
    for component in components:
        name = " ".join(str(component.get("SUMMARY", "")).split()) or "closed"
        try:
            if fault := next((fault for fault in component.errors if fault[0] in _NEEDED), None):
                raise ValueError(f"{fault[0] or 'a line'} cannot be read: {fault[1]}")
            left_out = moved[str(component.get("UID", id(component)))]
            if "RECURRENCE-ID" in component:  # it stands in for one occurrence of the event with its UID
                left_out.add(_day(component["RECURRENCE-ID"].dt, None))
                left_out = set()
            if str(component.get("STATUS", "")).upper() != "CANCELLED" and (event := _event(name, component, left_out)):
                events.append(event)
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f'the event "{name[:100]}": {error}') from None
    if not events:
        raise ValueError("it has no event that lasts a whole day")

    @lru_cache(maxsize=128)
    def in_year(year: int) -> dict[date, str]:
        return {day: event.name for event in reversed(events) for day in event.days_in(year)}

    return lambda day: in_year(day.year).get(day)


def _components(text: str) -> list[Any]:
    import icalendar

    lines = text.strip().upper().splitlines()
    if not lines or lines[0].strip() != "BEGIN:VCALENDAR":
        raise ValueError('it is no iCalendar file, which begins with "BEGIN:VCALENDAR"')
    if lines[-1].strip() != "END:VCALENDAR":
        raise ValueError('it does not end with "END:VCALENDAR", so it may be cut short')
    tidy = "\n".join(line.rstrip() if line.upper().startswith(_DATED) else line for line in text.strip().split("\n"))
    calendars = icalendar.Calendar.from_ical(tidy.encode(), multiple=True)
    return [event for calendar in calendars for event in calendar.walk("VEVENT")]


def _event(name: str, component: Any, left_out: set[date]) -> _Event | None:
    if "DTSTART" not in component:
        raise ValueError("it has no DTSTART")
    start, end = component.start, component.end
    if end < start:
        raise ValueError("it ends before it begins")
    zone = getattr(start, "tzinfo", None)
    if isinstance(start, datetime):
        if end - start < _WHOLE_DAY:
            return None
        noon = datetime.combine(start, time(12), zone)  # it closes the days whose noon it covers
        days = range(int(start > noon), -((noon - end) // timedelta(1)))
        origin = start.replace(tzinfo=None)
    else:
        days, origin = range(max(1, (end - start).days)), datetime.combine(start, time())
    left_out.update(_day(moment, zone) for moment in component.exdates)
    begins = {origin.date(), *(_day(moment, zone) for moment, _ in component.rdates)}
    rules = []
    for recur in component.rrules:
        rule = parse_rule(recur.to_ical().decode())
        if rule.tick < DAY_SECONDS:
            raise ValueError("it lasts a day, and repeats within one")
        rule = replace(rule, hours=(), minutes=(), seconds=())
        rules.append(Recurrence(rule, origin, zone if isinstance(zone, ZoneInfo) else ZoneInfo("UTC")))
    return _Event(name, begins, rules, left_out, days)


def _day(moment: date, zone: Any) -> date:
    if not isinstance(moment, datetime):
        return moment
    return (moment.astimezone(zone) if zone and moment.tzinfo else moment).date()
