"""The wall times of a recurrence rule.

dateutil walks a rule from its start, and to the year 9999 if nothing matches. So it is asked only which days
of one year match; intervals and times of day are arithmetic, which can begin anywhere.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache
from itertools import groupby, islice, takewhile
from zoneinfo import ZoneInfo

from tockd.timing.clock_change import YEARS_SEARCHED
from tockd.timing.instants import DAY_SECONDS, LAST_YEAR, clock_at
from tockd.timing.rrule import Rule
from tockd.timing.series import positions

_PERIODS_IN_YEAR = {"year": 1, "month": 12, "week": 52}
_DAY_PARTS = ("weekdays", "months", "month_days", "year_days", "weeks", "week_starts")


class Recurrence:
    """`origin` is where intervals count from, and fills in what the rule leaves out. It is also the start."""

    def __init__(self, rule: Rule, origin: datetime, zone: ZoneInfo, *, has_start: bool = True) -> None:
        self._rule = rule = _completed(rule, origin)
        self._origin = origin = origin.replace(microsecond=0)
        self._before_first = origin - timedelta(seconds=1) if has_start else datetime(1900, 1, 1)
        self._until = datetime.max
        if until := rule.until:
            self._until = datetime.combine(until.day, time.max) if until.clock is None else until.wall(zone)
        self._day_filter = replace(Rule(rule.period), **{name: getattr(rule, name) for name in _DAY_PARTS})
        self._times_by_phase: dict[int, Sequence[int]] = {}

    def wall_times_after(self, wall: datetime) -> Iterator[datetime]:
        last = self._last
        return takewhile(lambda coming: coming <= last, self._endless(wall)) if wall < last else iter(())

    @cached_property
    def _last(self) -> datetime:
        if self._rule.count is None:
            return self._until
        return min(self._until, max(islice(self._endless(self._before_first), self._rule.count), default=datetime.min))

    def _endless(self, wall: datetime) -> Iterator[datetime]:
        wall = max(wall, self._before_first)
        today = wall.date()
        for day, times in self._days_from(today):
            passed = bisect_left(times, _seconds(wall) + 1) if day == today else 0
            for index in range(passed, len(times) if day >= today else 0):
                yield datetime.combine(day, clock_at(times[index]))

    def _days_from(self, first: date) -> Iterator[tuple[date, Sequence[int]]]:
        """Days with their times, from the beginning of the period that holds `first`."""
        rule = self._rule
        in_year = _PERIODS_IN_YEAR.get(rule.period, 365 * DAY_SECONDS // rule.tick)
        patience = YEARS_SEARCHED * (1 + rule.interval // in_year)
        last_found, origin = first.year, self._period_of(self._origin.date())
        for period, members in groupby(self._matching_days(first, patience), self._period_of):
            days = list(members)
            if days[0].year > last_found + patience:
                return
            if rule.tick < DAY_SECONDS:
                found = [(days[0], self._times_on(days[0]))]
            else:
                found = [] if (period - origin) % rule.interval else self._chosen(days)
            for day, times in found:
                if times:
                    last_found = day.year
                    yield day, times

    def _matching_days(self, first: date, patience: int) -> Iterator[date]:
        last_found, period = first.year, self._period_of(first)
        for year in range((first - timedelta(6)).year, LAST_YEAR + 1):
            if days := _days_in(self._day_filter, year):
                last_found = year
                yield from days[bisect_left(days, period, key=self._period_of) :]
            elif year > last_found + patience:
                return

    def _period_of(self, day: date) -> int:
        match self._rule.period:
            case "year":
                return day.year
            case "month":
                return day.year * 12 + day.month
            case "week":
                return (day.toordinal() - 1 - self._rule.week_starts) // 7
        return day.toordinal()

    def _chosen(self, days: list[date]) -> list[tuple[date, Sequence[int]]]:
        times = self._times_in_tick
        if not self._rule.positions:
            return [(day, times) for day in days]
        places = (divmod(index, len(times)) for index in positions(self._rule.positions, len(days) * len(times)))
        return [(days[day], [times[clock]]) for day, clock in places]

    @cached_property
    def _times_in_tick(self) -> Sequence[int]:
        """Seconds into a day, or into the hour or minute that the rule counts in."""
        rule, times = self._rule, [0]
        for unit, chosen in ((3600, rule.hours), (60, rule.minutes), (1, rule.seconds)):
            if unit < rule.tick:
                times = [earlier + unit * number for earlier in times for number in chosen]
        if rule.positions and rule.tick < DAY_SECONDS:
            times = [times[index] for index in positions(rule.positions, len(times))]
        return array("i", times)

    def _times_on(self, day: date) -> Sequence[int]:
        rule, origin = self._rule, self._origin
        step = rule.tick * rule.interval
        phase = ((origin.date() - day).days * DAY_SECONDS + _seconds(origin) // rule.tick * rule.tick) % step
        if phase >= DAY_SECONDS:
            return ()
        if phase not in self._times_by_phase:
            ticks: Sequence[int] = range(phase, DAY_SECONDS, step)
            for unit, chosen in ((3600, rule.hours), (60, rule.minutes), (1, rule.seconds)):
                if chosen and unit >= rule.tick:
                    ticks = [tick for tick in ticks if tick // unit % 60 in chosen]
            self._times_by_phase[phase] = array("i", (tick + inner for tick in ticks for inner in self._times_in_tick))
        return self._times_by_phase[phase]


def _seconds(wall: datetime) -> int:
    return wall.hour * 3600 + wall.minute * 60 + wall.second


def _completed(rule: Rule, origin: datetime) -> Rule:
    if not (rule.weekdays or rule.month_days or rule.year_days):
        if rule.period == "week" or rule.weeks:
            rule = replace(rule, weekdays=((origin.weekday(), 0),))
        elif rule.period == "month":
            rule = replace(rule, month_days=(origin.day,))
        elif rule.period == "year":
            rule = replace(rule, month_days=(origin.day,), months=rule.months or (origin.month,))
    return replace(
        rule,
        hours=rule.hours or ((origin.hour,) if rule.tick > 3600 else ()),
        minutes=rule.minutes or ((origin.minute,) if rule.tick > 60 else ()),
        seconds=rule.seconds or ((origin.second,) if rule.tick > 1 else ()),
    )


@lru_cache(maxsize=512)
def _days_in(rule: Rule, year: int) -> list[date]:
    from dateutil import rrule

    # dateutil would want a day to match both a numbered and a plain weekday, so each kind is asked alone.
    plain = [rrule.weekday(day) for day, which in rule.weekdays or [(day, 0) for day in range(7)] if not which]
    numbered = [rrule.weekday(day, which) for day, which in rule.weekdays if which]
    days: set[date] = set()
    for weekdays in filter(None, (plain, numbered)):
        # With months named, a numbered weekday counts within each month.
        matches = rrule.rrule(
            rrule.YEARLY,
            dtstart=datetime(year, 1, 1),
            interval=10_000,  # there is no second year
            wkst=rule.week_starts,
            bymonth=rule.months or (range(1, 13) if rule.period == "month" else None),
            bymonthday=rule.month_days or None,
            byyearday=rule.year_days or None,
            byweekno=rule.weeks or None,
            byweekday=weekdays,
        )
        days.update(match.date() for match in matches)
    return sorted(days)
