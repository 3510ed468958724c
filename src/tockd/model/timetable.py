"""A job's instants and business dates: its schedules in its zone, under its calendar."""

import datetime
import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from tockd.model.schedule import HOLIDAYS, Schedule, TimeOfDay
from tockd.timing.calendars import DAY_NAMES, WEEKDAYS, Calendar
from tockd.timing.clock_change import wall_time
from tockd.timing.closed_days import Moving, Postponing, Skipping
from tockd.timing.days import ONE_DAY, Days
from tockd.timing.instants import LAST_YEAR, SECOND, FixedMoment, clock_at
from tockd.timing.recurrence import Recurrence
from tockd.timing.rrule import Rule
from tockd.timing.series import (
    ORIGIN,
    Between,
    Evenly,
    Once,
    OnTheClock,
    Series,
    Switched,
    business_days,
    every_few_days,
    every_few_months,
)

__all__ = ["TimeOfDay", "Timetable", "jitter_for"]

_END_OF_TIME = int(datetime.datetime(LAST_YEAR + 1, 1, 1, tzinfo=datetime.UTC).timestamp()) * SECOND

_recurrence = lru_cache(maxsize=1024)(Recurrence)


class Timetable:
    """`day_starts` is in seconds after midnight. A shifted or postponed series counts anew after `shifted_to`."""

    def __init__(
        self,
        schedules: Sequence[Schedule],
        zone: ZoneInfo,
        calendar: Calendar | None,
        day_starts: int = 0,
        shifted_to: int | None = None,
    ) -> None:
        self.schedules = schedules
        self.zone = zone
        self.calendar = calendar
        self.day_starts = day_starts
        self.shifted_to = shifted_to
        self._days = Days(zone, day_starts)

    @property
    def calendar_or_weekdays(self) -> Calendar:
        return self.calendar or WEEKDAYS

    def after(self, instant: int) -> tuple[int, Schedule] | None:
        """The first instant strictly after this one, and whose it is: the first schedule's, if they share it."""
        coming = [
            (found, schedule) for schedule, series in self._series if (found := series.after(instant)) is not None
        ]
        return min(coming, key=lambda pair: pair[0], default=None)

    def date_of(self, instant: int) -> str:
        return self._days.of(instant).isoformat()

    def start_of(self, date: str) -> int:
        return self._days.start_of(datetime.date.fromisoformat(date))

    def time_on(self, date: str, seconds: int) -> int:
        """A time before `day_starts` falls on the next morning."""
        return self._days.time_on(datetime.date.fromisoformat(date), clock_at(seconds))

    def instants_on(self, date: str) -> Iterator[int]:
        day = datetime.date.fromisoformat(date)
        if day.year > LAST_YEAR:
            return
        instant, end = self._days.start_of(day) - 1, self._days.start_of(day + ONE_DAY)
        while (coming := self.after(instant)) and coming[0] < end:
            yield (instant := coming[0])

    def never_fires(self, now: int) -> tuple[int, str] | None:
        """The index of a schedule that has no instant from now on, and why."""
        for schedule, series in self._series:
            if series.after(now - 1) is None:
                return self.schedules.index(schedule), f"would never run: {self._why_never(schedule, now)}"
        return None

    def _why_never(self, schedule: Schedule, now: int) -> str:
        first, last = self._bounds(schedule)
        if last < now:
            return f"it ended on {schedule.last}"
        found = self._unbounded(schedule).after(min(max(now, first), _END_OF_TIME) - 1)
        if found is None and schedule.business_day:
            return f'no month of the calendar "{self.calendar_or_weekdays.name}" has that many business days'
        if found is None and (rule := schedule.recurrence):
            return "its COUNT or UNTIL leaves no time to come" if rule.count or rule.until else "no time fits the rule"
        if found is None:
            return f"the clocks in {self.zone} skip all its times"
        if found > last:
            return f"none of its times comes before its end, {schedule.last or LAST_YEAR}"
        if schedule.avoid:
            return 'it falls only on the days in "avoid"'
        calendar = self.calendar_or_weekdays
        reason = calendar.why_closed(self._days.of(found))
        can_move = schedule.on_closed_day == "skip" and not schedule.repeats_within_day
        advice = 'set "on_holiday" to next or previous, or ' if can_move else ""
        return (
            f'it falls only on days when the calendar "{calendar.name}" is closed ({reason}); '
            f"{advice}use a calendar that is open then, or none"
        )

    @cached_property
    def _series(self) -> list[tuple[Schedule, Series]]:
        return [(schedule, self._series_of(schedule)) for schedule in self.schedules if not schedule.is_boot]

    def _series_of(self, schedule: Schedule) -> Series:
        first, last = self._bounds(schedule)
        if not schedule.run_at_start:
            return self._on_open_days(schedule, first, last)
        if schedule.first and schedule.first.clock is None and schedule.at is not None:
            first = self._days.time_on(schedule.first.day, clock_at(schedule.at))
        return Switched(Between(Once(first), first, last), first, self._on_open_days(schedule, first + 1, last))

    def _on_open_days(self, schedule: Schedule, first: int, last: int) -> Series:
        calendar = self._calendar_for(schedule)
        if calendar and schedule.on_closed_day == "postpone":
            return Between(self._postponing(schedule, calendar), first, last)
        due_from = first
        if schedule.months and schedule.run_at_start:  # the first run stands for its month
            due_from = self._days.start_of_month_after(self._days.of(first))
        series = Between(self._unbounded(schedule), due_from, last)
        if calendar is None or schedule.business_day:
            return series
        if schedule.on_closed_day == "skip":
            return Skipping(series, calendar, self._days)
        return Between(Moving(series, calendar, self._days, schedule.on_closed_day == "next"), first, last)

    def _calendar_for(self, schedule: Schedule) -> Calendar | None:
        if (avoid := schedule.avoid) is None:
            return self.calendar
        holidays = self.calendar_or_weekdays if HOLIDAYS in avoid else WEEKDAYS
        return Calendar("avoid", lambda day: DAY_NAMES[day.weekday()] in avoid, holidays.holiday_on)

    def _postponing(self, schedule: Schedule, calendar: Calendar) -> Series:
        step, origin = _microseconds(schedule.every), self._origin(schedule)
        series = Postponing(origin if schedule.run_at_start else origin - step, step, calendar, self._days)
        if self.shifted_to is None or not (schedule.missed == "shift" or len(self.schedules) == 1):
            return series
        return Switched(series, self.shifted_to, Postponing(self.shifted_to, step, calendar, self._days))

    def _origin(self, schedule: Schedule) -> int:
        return self._instant(schedule.first) if schedule.first else FixedMoment(ORIGIN).instant(self.zone)

    def _bounds(self, schedule: Schedule) -> tuple[int, int]:
        first = self._instant(schedule.first) if schedule.first else 0
        if (end := schedule.last) and end.clock is None:
            return first, self._days.start_of(end.day + ONE_DAY) - 1
        return first, end.instant(self.zone) if end else _END_OF_TIME

    def _instant(self, moment: FixedMoment) -> int:
        return self._days.start_of(moment.day) if moment.clock is None else moment.instant(self.zone)

    def _unbounded(self, schedule: Schedule) -> Series:
        if line := schedule.line:
            return OnTheClock(line.wall_times_after, self.zone, line.follows_real_time)
        if schedule.recurrence:
            return self._recurring(schedule, schedule.recurrence)
        if schedule.business_day:
            calendar = self._calendar_for(schedule) or WEEKDAYS
            return business_days(schedule.business_day, calendar, self._clock(schedule), self._days)
        series = self._interval(schedule)
        if schedule.missed != "shift" or self.shifted_to is None:
            return series
        return Switched(series, self.shifted_to, self._shifted(schedule, self.shifted_to))

    def _interval(self, schedule: Schedule) -> Series:
        if not (schedule.whole_days or schedule.months):
            return Evenly(self._origin(schedule), _microseconds(schedule.every))
        day, clock = self._first_day_and_clock(schedule)
        if schedule.months:
            return every_few_months(schedule.months, day, schedule.day or day.day, clock, self._days)
        return every_few_days(schedule.whole_days, day, clock, self._days)

    def _first_day_and_clock(self, schedule: Schedule) -> tuple[datetime.date, datetime.time]:
        if (start := schedule.first) and start.clock is not None:
            wall = start.wall(self.zone)
            return self._days.of_wall(wall), self._clock(schedule, wall.time())
        return start.day if start else ORIGIN, self._clock(schedule)

    def _shifted(self, schedule: Schedule, origin: int) -> Series:
        if not (schedule.whole_days or schedule.months):
            return Evenly(origin, _microseconds(schedule.every))
        wall = wall_time(origin, self.zone)
        day, clock = self._days.of_wall(wall), self._clock(schedule, wall.time())
        if schedule.months:
            day_of_month = schedule.day or self._first_day_and_clock(schedule)[0].day
            series = every_few_months(schedule.months, day, day_of_month, clock, self._days)
            return Between(series, self._days.start_of_month_after(day), _END_OF_TIME)
        if self._days.wall_on(day, clock) > wall:  # the late run stood for the day before
            day -= ONE_DAY
        return every_few_days(schedule.whole_days, day, clock, self._days)

    def _recurring(self, schedule: Schedule, rule: Rule) -> Series:
        zone, start = rule.zone or self.zone, rule.start or schedule.first
        origin = (start or FixedMoment(ORIGIN)).wall(zone)
        if schedule.at is not None or not (rule.names_its_hours or (start and start.clock is not None)):
            origin = datetime.datetime.combine(origin, self._clock(schedule))
        recurrence = _recurrence(rule, origin, zone, has_start=start is not None)
        return OnTheClock(recurrence.wall_times_after, zone, rule.follows_real_time)

    def _clock(self, schedule: Schedule, otherwise: datetime.time | None = None) -> datetime.time:
        return clock_at(schedule.at) if schedule.at is not None else otherwise or self._days.starts


def jitter_for(schedule: Schedule, job_name: str, instant: int) -> int:
    """Microseconds of delay, under `jitter`. Every node, and the forecast, comes to the same figure."""
    if not (most := _microseconds(schedule.jitter)):
        return 0
    digest = hashlib.blake2b(f"{instant} {job_name}".encode(errors="surrogatepass"), digest_size=16).digest()
    return int.from_bytes(digest) % most


def _microseconds(seconds: float | None) -> int:
    return round((seconds or 0) * SECOND)
