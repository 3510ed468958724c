"""What becomes of instants that fall on a day when the calendar is closed."""

from dataclasses import dataclass
from datetime import date

from tockd.timing.calendars import Calendar
from tockd.timing.clock_change import YEARS_SEARCHED, wall_time
from tockd.timing.days import ONE_DAY, Days
from tockd.timing.series import Series


@dataclass
class Skipping(Series):
    series: Series
    calendar: Calendar
    days: Days

    def after(self, instant: int) -> int | None:
        first_year = None
        while (found := self.series.after(instant)) is not None:
            day = self.days.of(found)
            if self.calendar.is_open(day):
                return found
            first_year = first_year or day.year
            opens = self.calendar.open_day_beyond(day, 1)
            if opens is None or day.year > first_year + YEARS_SEARCHED:
                break
            instant = self.days.start_of(opens) - 1
        return None


class Postponing(Series):
    """Even steps after `origin`. One that lands on a closed day moves forward, and the rest count from it."""

    def __init__(self, origin: int, step: int, calendar: Calendar, days: Days) -> None:
        self._origin, self._step, self._calendar, self._days = origin, step, calendar, days
        self._reached = origin  # each instant depends on the last, so a walk goes on from where one has been

    def after(self, instant: int) -> int | None:
        found = self._reached if self._reached <= instant else self._origin
        while True:
            self._reached, found = found, found + self._step
            day: date | None = self._days.of(found)
            if day and not self._calendar.is_open(day) and (day := self._calendar.open_day_beyond(day, 1)):
                found = self._days.time_on(day, wall_time(found, self._days.zone).time())
            if day is None or found > instant:
                return found if day else None
            within_day = min(instant, self._days.start_of(day + ONE_DAY) - 1)
            found += max(0, within_day - found) // self._step * self._step


@dataclass
class Moving(Series):
    """Each open day takes in the instants of the closed days before it, or of those after it."""

    series: Series
    calendar: Calendar
    days: Days
    forward: bool

    def after(self, instant: int) -> int | None:
        day = self.calendar.open_day_beyond(self.days.of(instant) - ONE_DAY, 1)
        if day is None:
            return None
        first = (self.calendar.open_day_beyond(day, -1) or self.days.of(instant)) + ONE_DAY if self.forward else day
        coming = self.series.all_after(self.days.start_of(min(first, day)) - 1)
        due = next(coming, None)
        while day is not None and due is not None:
            following = self.calendar.open_day_beyond(day, 1)
            end = self.days.start_of(day + ONE_DAY if self.forward or following is None else following)
            taken_in = []
            while due is not None and due < end:
                taken_in.append(self._moved(due, day))
                due = next(coming, None)
            if later := [moved for moved in taken_in if moved > instant]:
                return min(later)
            day = following
        return None

    def _moved(self, instant: int, day: date) -> int:
        if self.days.of(instant) == day:
            return instant
        return self.days.time_on(day, self.series.wall_meant(instant, self.days.zone).time())
