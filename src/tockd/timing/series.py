"""Series of instants: what a schedule of any kind comes to in a zone."""

from abc import ABC, abstractmethod
from calendar import monthrange
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from tockd.timing.calendars import Calendar
from tockd.timing.clock_change import YEARS_SEARCHED, WallTimesAfter, next_fixed_time, next_real_time, wall_time
from tockd.timing.days import Days

# A series with no start counts from this day, which is a Monday and the first of a year.
ORIGIN = date(2024, 1, 1)


class Series(ABC):
    @abstractmethod
    def after(self, instant: int) -> int | None:
        """The first instant strictly after this one."""

    def wall_meant(self, instant: int, zone: ZoneInfo) -> datetime:
        """The wall time that one of its instants stands for: 02:30, where the clocks made that 03:00."""
        return wall_time(instant, zone)

    def all_after(self, instant: int) -> Iterator[int]:
        while (found := self.after(instant)) is not None:
            yield (instant := found)


@dataclass
class OnTheClock(Series):
    wall_times_after: WallTimesAfter
    zone: ZoneInfo
    follows_real_time: bool = False

    def after(self, instant: int) -> int | None:
        rule = next_real_time if self.follows_real_time else next_fixed_time
        return rule(self.wall_times_after, instant, self.zone)

    def wall_meant(self, instant: int, zone: ZoneInfo) -> datetime:
        shown = wall_time(instant, zone)
        if zone != self.zone:
            return shown
        return min(shown, next(self.wall_times_after(wall_time(instant - 1, zone)), shown))


@dataclass
class Evenly(Series):
    origin: int
    step: int

    def after(self, instant: int) -> int:
        return instant + self.step - (instant - self.origin) % self.step


@dataclass
class Between(Series):
    """From `first` to `last`, both included."""

    series: Series
    first: int
    last: int

    def after(self, instant: int) -> int | None:
        found = self.series.after(max(instant, self.first - 1)) if instant < self.last else None
        return found if found is not None and found <= self.last else None

    def wall_meant(self, instant: int, zone: ZoneInfo) -> datetime:
        return self.series.wall_meant(instant, zone)


@dataclass
class Switched(Series):
    """One series up to an instant, and another after it."""

    earlier: Series
    at: int
    later: Series

    def after(self, instant: int) -> int | None:
        found = self.earlier.after(instant) if instant < self.at else None
        return found if found is not None and found <= self.at else self.later.after(max(instant, self.at))

    def wall_meant(self, instant: int, zone: ZoneInfo) -> datetime:
        return (self.earlier if instant <= self.at else self.later).wall_meant(instant, zone)


@dataclass
class Once(Series):
    at: int

    def after(self, instant: int) -> int | None:
        return self.at if instant < self.at else None


def every_few_months(step: int, origin: date, day: int, clock: time, days: Days) -> Series:
    """`day` is cut down to a short month's length. -1 is a month's last day, and -2 the one before."""
    first = origin.year * 12 + origin.month - 1

    def wall_times_after(wall: datetime) -> Iterator[datetime]:
        today = days.of_wall(wall)
        for number in count((today.year * 12 + today.month - 1 - first) // step):
            year, month = divmod(first + number * step, 12)
            length = monthrange(year, month + 1)[1]
            chosen = date(year, month + 1, min(day, length) if day > 0 else length + 1 + day)
            if (coming := days.wall_on(chosen, clock)) > wall:
                yield coming

    return OnTheClock(wall_times_after, days.zone)


def every_few_days(step: int, origin: date, clock: time, days: Days) -> Series:
    def wall_times_after(wall: datetime) -> Iterator[datetime]:
        for number in count((days.of_wall(wall) - origin).days // step):
            if (coming := days.wall_on(origin + timedelta(number * step), clock)) > wall:
                yield coming

    return OnTheClock(wall_times_after, days.zone)


def business_days(numbers: Sequence[int], calendar: Calendar, clock: time, days: Days) -> Series:
    """1 is a month's first open day, and -1 its last. A month with too few is passed over."""

    def wall_times_after(wall: datetime) -> Iterator[datetime]:
        today = days.of_wall(wall)
        for ahead in range(YEARS_SEARCHED * 12):
            year, month = divmod(today.year * 12 + today.month - 1 + ahead, 12)
            dates = (date(year, month + 1, day + 1) for day in range(monthrange(year, month + 1)[1]))
            open_days = list(filter(calendar.is_open, dates))
            for index in positions(numbers, len(open_days)):
                if (coming := days.wall_on(open_days[index], clock)) > wall:
                    yield coming

    return OnTheClock(wall_times_after, days.zone)


def positions(numbers: Sequence[int], size: int) -> list[int]:
    """The indexes, in order, of the members that are counted from the first (1) or from the last (-1)."""
    return sorted({number - 1 if number > 0 else size + number for number in numbers if abs(number) <= size})
