"""Every kind of schedule against a clock that is read once a minute, across clock changes."""

import random
from datetime import date, datetime, timedelta
from itertools import pairwise

import pytest

from tockd.model.schedule import Schedule
from tockd.model.timetable import Timetable
from tockd.timing.calendars import Calendar
from tockd.timing.instants import SECOND
from tockd.timing.zones import find_zone

DAY = 86_400
MINUTE = timedelta(minutes=1)
ZONES = [
    *[(name, 2027) for name in ["Australia/Lord_Howe", "America/Chicago", "America/Santiago", "America/Havana"]],
    *[(name, 2027) for name in ["Europe/Dublin", "Antarctica/Troll", "Pacific/Chatham", "Africa/Cairo"]],
    ("America/Nuuk", 2027),  # skips the last hour of a day
    ("America/St_Johns", 2010),  # went back over midnight
    ("Pacific/Apia", 2011),  # skipped a whole day
]


class Walk:
    """A fortnight of minutes. Each wall time is stamped with the second at which the clock first reached it."""

    def __init__(self, zone, middle, day_starts):
        seconds = range(middle - 7 * DAY, middle + 7 * DAY, 60)
        self.shown = [(second, datetime.fromtimestamp(second, zone).replace(tzinfo=None)) for second in seconds]
        self.reached, self.dates, self.lag = {}, {}, timedelta(seconds=day_starts)
        latest = self.shown[0][1]
        for second, wall in self.shown:
            while latest < wall:
                latest += MINUTE
                self.reached[latest] = second
            self.dates[second] = (latest - self.lag).date()

    def at(self, hour, minute, on=lambda wall: True):
        return [
            (s, wall) for wall, s in self.reached.items() if wall.minute == minute and wall.hour == hour and on(wall)
        ]

    def under(self, calendar, on_holiday, fired):
        for second, wall in fired:
            day = self.dates[second]
            if calendar is None or calendar.is_open(day):
                yield second
            elif on_holiday != "skip":
                while not calendar.is_open(day):
                    day += timedelta(1 if on_holiday == "next" else -1)
                yield self.reached.get(datetime.combine(day, (wall - self.lag).time()) + self.lag, 0)


def kinds(walk, chance, calendar, today):
    """Schedules, each with the (second, wall time) pairs at which it is due, and whether they may be moved."""
    hour, minute = chance.choice([0, 1, 2, 3, 23]), chance.choice([0, 15, 30])
    at, step = f"{hour:02}:{minute:02}", chance.choice([1, 2, 3])
    long_ago = date(1990, 1, chance.randint(1, 28))
    days = chance.sample(range(7), 3)

    def business_date(wall):
        return (wall - walk.lag).date()

    cron = f"{minute} {hour} * * {','.join(str(day + 1) for day in days)}"
    yield {"cron": cron}, walk.at(hour, minute, lambda wall: wall.weekday() in days), True
    yield {"cron": f"{minute} * * * *"}, [pair for pair in walk.shown if pair[1].minute == minute], False
    due = walk.at(hour, minute, lambda wall: (business_date(wall) - long_ago).days % step == 0)
    yield {"every": f"{step}d", "at": at, "start": str(long_ago)}, due, True
    due = walk.at(hour, minute, lambda wall: (wall.date() - long_ago).days % step == 0)
    yield {"every": f"{step}d", "start": f"{long_ago} {at}"}, due, True
    yield {"rrule": f"FREQ=DAILY;INTERVAL={step}", "start": f"{long_ago} {at}"}, due, True
    yield {"every": "15m"}, [pair for pair in walk.shown if pair[1].minute % 15 == 0], False
    minutes = chance.choice([7, 90, 360, 2160])
    due = [pair for pair in walk.shown if pair[0] % (minutes * 60) == 0]
    yield {"every": f"{minutes}m", "start": "1970-01-01T00:00Z"}, due, minutes > 1440
    due = [pair for pair in walk.shown if pair[1].minute == minute and pair[1].hour % step == 0]
    yield {"rrule": f"FREQ=HOURLY;INTERVAL={step};BYMINUTE={minute}"}, due, False
    yield {"rrule": f"FREQ=DAILY;BYHOUR=1,2;BYMINUTE={minute}"}, walk.at(1, minute) + walk.at(2, minute), False

    def numbers_of(day):
        month = [day + timedelta(n) for n in range(-31, 32) if (day + timedelta(n)).month == day.month]
        month = [other for other in month if (calendar.is_open(other) if calendar else other.weekday() < 5)]
        return {month.index(day) + 1, month.index(day) - len(month)} if day in month else set()

    numbers = {1} | {chance.choice(sorted(numbers_of(today + timedelta(n))) or [-1]) for n in range(-1, 3)}
    due = walk.at(hour, minute, lambda wall: numbers & numbers_of(business_date(wall)))
    yield {"business_day": sorted(numbers), "at": at}, due, None


@pytest.mark.parametrize(("name", "year"), ZONES)
def test_every_kind_agrees_with_a_walk(name, year):
    zone, chance = find_zone(name), random.Random(name)
    noons = range(first := int(datetime(year, 1, 1, 12, tzinfo=zone).timestamp()), first + 366 * DAY, DAY)
    offsets = [(noon, datetime.fromtimestamp(noon, zone).utcoffset()) for noon in noons]
    changes = [noon for (noon, before), (_, after) in pairwise(offsets) if before != after]
    assert len(changes) >= 2
    for change in changes:
        day_starts = chance.choice([0, 0, 5400, 9000, 21600])
        walk = Walk(zone, change, day_starts)
        low, high, today = change - 2 * DAY, change + 3 * DAY, walk.dates[change]
        jump = next(now[0] for last, now in pairwise(walk.shown) if now[1] - last[1] != MINUTE)
        plain = Timetable([], zone, None, day_starts)
        for second in range(jump - DAY, jump + DAY, 900):
            assert plain.date_of(second * SECOND) == str(walk.dates[second])
        for on_holiday in ("no calendar", "skip", "next", "previous"):
            closed = {today + timedelta(n) for n in chance.sample(range(-1, 3), 2)}
            calendar = None if on_holiday == "no calendar" else Calendar("test", closed.__contains__)
            for keys, due, movable in kinds(walk, chance, calendar, today):
                policy = on_holiday if calendar else "skip"
                fired = walk.under(None if movable is None else calendar, policy if movable else "skip", due)
                right = sorted({second * SECOND for second in fired if low < second <= high})
                schedule = Schedule.model_validate(keys | {"on_holiday": policy})
                timetable = Timetable([schedule], zone, calendar, day_starts)
                near_jump = [jump * SECOND + chance.randint(-7200 * SECOND, 7200 * SECOND) for _ in range(5)]
                known = chance.sample(right, min(len(right), 10))
                for asked in [low * SECOND, jump * SECOND - 1, jump * SECOND, *near_jump, *known]:
                    answer = timetable.after(asked)[0]
                    wanted = next((instant for instant in right if instant > asked), None)
                    assert answer == wanted if wanted else answer > high * SECOND, (keys, policy, day_starts, asked)
                day = today + timedelta(1)
                assert list(timetable.instants_on(str(day))) == [i for i in right if walk.dates[i // SECOND] == day]
