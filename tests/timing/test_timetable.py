import random
from datetime import date, datetime, timedelta

import pytest

from tockd.config.calendars import find_calendar
from tockd.model.problems import validate
from tockd.model.schedule import Schedule
from tockd.model.timetable import Timetable, jitter_for
from tockd.timing.clock_change import instant_of, wall_time
from tockd.timing.instants import SECOND, parse_moment
from tockd.timing.zones import find_zone
from tockd.wire.errors import Invalid

STOCKHOLM = find_zone("Europe/Stockholm")


def moment(text, zone=STOCKHOLM):
    return parse_moment(f"2027-{text}", 0, zone)


def table(*schedules, calendar=None, zone=STOCKHOLM, **options):
    found = calendar and find_calendar(calendar, {}, ".")
    return Timetable([validate(Schedule, each) for each in schedules], zone, found, **options)


def coming(timetable, after, count):
    instant, found = moment(after, timetable.zone), []
    while len(found) < count and (pair := timetable.after(instant)):
        instant = pair[0]
        found.append(str(wall_time(instant, timetable.zone)).removeprefix("2027-").removesuffix(":00"))
    return ", ".join(found + ["end"] * (len(found) < count))


# Good Friday is 26 March 2027, and the clocks go forward on the 28th.
@pytest.mark.parametrize(
    ("schedule", "calendar", "right"),
    [
        ("0 6 * * *", None, "03-25 06:00, 03-26 06:00, 03-27 06:00"),
        ("0 6 * * *", "SE", "03-25 06:00, 03-30 06:00"),
        ({"cron": "30 2 * * *", "on_holiday": "next"}, "SE", "03-25 02:30, 03-30 02:30, 03-31 02:30"),
        ({"cron": "30 2 28 * *", "on_holiday": "previous"}, "SE", "03-25 02:30, 04-28 02:30"),
        ({"cron": "0 6,18 26 * *", "on_holiday": "next"}, "SE", "04-26 06:00"),
        ({"cron": "0 6 26 * *", "on_holiday": "next", "end": "2027-03-29"}, "SE", "end"),
        ({"cron": "0 6 26 * *", "on_holiday": "next", "start": "2027-03-30"}, "SE", "04-26 06:00"),
        ({"cron": "0 23 * * *", "start": "2027-04-01", "end": "2027/4/2"}, None, "04-01 23:00, 04-02 23:00, end"),
        ({"every": "1h", "start": "2027-04-01 6:10", "end": "2027-04-01 7:10"}, None, "04-01 06:10, 04-01 07:10, end"),
        ({"every": "1w", "at": "6pm"}, None, "03-29 18:00, 04-05 18:00"),
        ({"every": "1d", "start": "2027-03-28 02:30"}, None, "03-28 03:00, 03-29 02:30"),
        ({"business_day": "1, -1", "at": "18:00"}, "SE", "03-31 18:00, 04-01 18:00, 04-30 18:00, 05-03 18:00"),
        ({"business_day": -3}, "SE", "03-25 00:00"),
        ({"business_day": 23}, None, "03-31 00:00, 12-31 00:00"),
        ({"rrule": "rrule:freq=monthly; byday=-1fr;", "at": "18:00"}, None, "03-26 18:00, 04-30 18:00"),
        ({"rrule": "FREQ=DAILY;COUNT=3", "start": "2027-03-24 09:00"}, None, "03-25 09:00, 03-26 09:00, end"),
        ({"rrule": "FREQ=DAILY;BYHOUR=9;UNTIL=20270325"}, None, "03-25 09:00, end"),
        ({"rrule": "FREQ=DAILY;BYHOUR=9;UNTIL=20270325T080000Z"}, None, "03-25 09:00, end"),
        ({"rrule": "DTSTART;TZID=America/New_York:20200101T090000\nRRULE:FREQ=DAILY"}, None, "03-25 14:00"),
        ({"rrule": "FREQ=SECONDLY;INTERVAL=20", "start": "1971-01-01 00:00:05"}, None, "03-25 00:00:05"),
    ],
)
def test_coming_instants(schedule, calendar, right):
    assert coming(table(schedule, calendar=calendar), "03-24 23:59:59", right.count(",") + 1) == right


def test_an_interval_is_aligned_in_the_zone():
    assert coming(table({"every": "1h"}, zone=find_zone("Asia/Kathmandu")), "06-01 10:07", 1) == "06-01 11:00"


def test_schedules_that_share_an_instant_make_one_run():
    timetable = table("0 6 * * *", {"every": "1d", "at": "6am"}, "0 7 * * *")
    assert coming(timetable, "01-01", 3) == "01-01 06:00, 01-01 07:00, 01-02 06:00"
    assert timetable.after(moment("01-01"))[1].cron == "0 6 * * *"


@pytest.mark.parametrize(
    ("schedule", "right"),
    [
        ({"every": "1h", "missed": "shift"}, "01-05 11:07, 01-05 12:07"),
        ({"every": "1h"}, "01-05 11:00"),
        ({"every": "2d", "missed": "shift"}, "01-07 10:07"),
        ({"every": "2d", "at": "06:00", "missed": "shift"}, "01-07 06:00"),
        ({"every": "1d", "at": "18:00", "missed": "shift"}, "01-05 18:00"),
    ],
)
def test_a_shifted_series(schedule, right):
    timetable = table(schedule, shifted_to=moment("01-05 10:07"))
    assert coming(timetable, "01-05 10:07", right.count(",") + 1) == right
    assert coming(timetable, "01-01", 1) == coming(table(schedule), "01-01", 1)


def test_the_night_belongs_to_the_day_before():
    timetable = table("0 2 * * *", calendar="SE", day_starts=6 * 3600)
    assert coming(timetable, "01-08 12:00", 2) == "01-09 02:00, 01-12 02:00"
    assert timetable.date_of(moment("01-09 05:59")) == "2027-01-08"
    assert timetable.start_of("2027-01-08") == moment("01-08 06:00")
    assert [timetable.time_on("2027-01-08", 7200)] == list(timetable.instants_on("2027-01-08")) == [moment("01-09 2am")]


@pytest.mark.parametrize(
    ("schedule", "why"),
    [
        ("0 9 * * sat,sun", 'calendar "SE" is closed (weekend); set "on_holiday"'),
        ("0 9 25 12 *", "Christmas Day"),
        ("*/30 2 * 3 0L", "clocks in Europe/Stockholm skip"),
        ({"every": "1h", "end": "2026-12-31"}, "ended on 2026-12-31"),
        ({"cron": "@yearly", "start": "2027-02-01", "end": "2027-03-01"}, "before its end"),
        ({"business_day": 24}, "that many business days"),
        ({"rrule": "FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30"}, "no time fits"),
        ({"rrule": "FREQ=SECONDLY;INTERVAL=2;BYSECOND=1"}, "no time fits"),
        ({"rrule": "FREQ=DAILY;COUNT=2", "start": "2020-01-01"}, "COUNT"),
    ],
)
def test_never_fires(schedule, why):
    index, text = table("@daily", schedule, calendar="SE").never_fires(moment("01-02"))
    assert index == 1
    assert why in text


def test_the_ends_of_time():
    timetable = table("@daily", {"every": "9y", "on_holiday": "next"}, {"business_day": 1}, calendar="SE")
    assert timetable.never_fires(moment("01-01")) is None
    assert timetable.after(2**63) is None
    assert timetable.after(-(2**63))[0] >= 0


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({}, "needs one of cron, every"),
        ({"cron": "@daily", "every": "1h"}, "every: cannot stand beside"),
        ({"every": "500ms"}, "every: must be at least 1 second"),
        ({"every": "1h", "at": "06:00"}, "at: needs"),
        ({"every": "1d", "at": 6}, "at: wants a time of day"),
        ({"every": "1d", "at": "25:00"}, "at: wants a time of day"),
        ({"cron": "@daily", "at": "06:00"}, "at: cannot"),
        ({"cron": "@daily", "missed": "shift"}, 'missed: "shift" needs'),
        ({"cron": "@daily", "start": "tomorrow"}, "start: cannot read"),
        ({"cron": "@daily", "end": "01/02/2027"}, "ambiguous"),
        ({"cron": "@daily", "start": "2027-02-01", "end": "2027-01-01"}, "end: is before"),
        ({"business_day": 0}, "business_day: wants 1 to 31"),
        ({"business_day": []}, "business_day: is empty"),
        ({"rrule": "FREQ=DAILY;BYHOURS=3"}, 'did you mean "BYHOUR"'),
        ({"rrule": "FREQ=DAILY;INTERVAL=0"}, "INTERVAL wants"),
        ({"rrule": "FREQ=DAILY;COUNT=3"}, "COUNT needs"),
        ({"rrule": "FREQ=WEEKLY;BYDAY=2TU"}, "needs FREQ=MONTHLY"),
    ],
)
def test_refusals(schedule, message):
    with pytest.raises(Invalid, match=message):
        validate(Schedule, schedule)


@pytest.mark.parametrize(
    ("schedule", "words", "overlap"),
    [
        ("30 6 * * 1-5", "At 06:30 on Monday through Friday", "wait"),
        ({"every": "90m", "jitter": 60}, "Every 1 hour and 30 minutes, delayed by up to 1 minute", "skip"),
        ({"every": "2w", "at": "6am", "start": "2027-01-04"}, "Every 2 weeks at 06:00, from 2027-01-04", "wait"),
        ({"business_day": [-1, 1]}, "On the first and last business day of each month", "wait"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=-1FR;BYHOUR=18"}, "Every month on the last Friday at 18:00", "wait"),
        ({"rrule": "FREQ=HOURLY;BYMINUTE=5"}, "Every hour at minute 5", "skip"),
    ],
)
def test_words_and_overlap(schedule, words, overlap):
    schedule = validate(Schedule, schedule)
    assert (schedule.words, schedule.default_overlap) == (words, overlap)


def test_keys_ignore_spelling():
    groups = [
        ["@weekly", "0 0 * * SUN", "0 0 0 * * 7", {"cron": "@weekly", "missed": "all", "jitter": 5}],
        [{"cron": "@weekly", "on_holiday": "next"}],
        [{"cron": "@weekly", "end": "2027-01-01"}, {"cron": "@weekly", "end": "20270101"}],
        [{"every": "1h"}, {"every": "60m"}],
        [{"rrule": "FREQ=WEEKLY;BYDAY=MO,FR"}, {"rrule": "byday=fr,mo;freq=weekly;interval=1"}],
    ]
    keys = [{validate(Schedule, each).key for each in group} for group in groups]
    assert all(len(group) == 1 for group in keys)
    assert len(set().union(*keys)) == len(groups)


def test_jitter_is_repeatable_and_spread():
    schedule = validate(Schedule, {"every": "1h", "jitter": "10s"})
    delays = [jitter_for(schedule, f"job-{number}", 0) for number in range(200)]
    assert {delay // SECOND for delay in delays} == set(range(10))
    assert jitter_for(schedule, "job-0", 0) == delays[0] != jitter_for(schedule, "job-0", 1)
    assert jitter_for(validate(Schedule, "@daily"), "job", 0) == 0


WEEKEND = {"avoid": ["Sat", "sunday"]}
ON_SATURDAY = {"start": "2027-01-30 20:15", "run_at_start": True}


@pytest.mark.parametrize(
    ("schedule", "instants"),
    [
        ({"every": "1d", "elapsed": True, "start": "2027-03-27 09:00"}, "03-27 09:00, 03-28 10:00, 03-29 10:00"),
        ({"months": 1, "start": "2027-01-31 08:00"}, "01-31 08:00, 02-28 08:00, 03-31 08:00"),
        ({"months": 3, "day": -2, "at": "18:00"}, "01-30 18:00, 04-29 18:00, 07-30 18:00"),
        ({"months": 12, "start": "2024-02-29 06:00"}, "02-28 06:00, 2028-02-29 06:00, 2029-02-28 06:00"),
        ({"months": 1, "day": 31, **ON_SATURDAY}, "01-30 20:15, 02-28 20:15, 03-31 20:15"),
        (
            {"months": 1, "day": 6, "on_holiday": "next", **WEEKEND, **ON_SATURDAY},
            "01-30 20:15, 02-08 20:15, 03-08 20:15",
        ),
        ({"months": 1, "day": -1, "on_holiday": "previous", **WEEKEND}, "01-29 00:00, 02-26 00:00, 03-31 00:00"),
        ({"every": "1d", "on_holiday": "next", **WEEKEND, **ON_SATURDAY}, "01-30 20:15, 02-01 20:15, 02-02 20:15"),
        (
            {"every": "3d", "elapsed": True, "on_holiday": "postpone", "avoid": "Tue", **ON_SATURDAY},
            "01-30 20:15, 02-03 20:15, 02-06 20:15",
        ),
        ({"every": "5h", "on_holiday": "postpone", **WEEKEND, **ON_SATURDAY}, "01-30 20:15, 02-01 01:15, 02-01 06:15"),
        ({"cron": "0 9 5-9 1 *", "avoid": "holidays, Thu"}, "01-05 09:00, 01-08 09:00, 01-09 09:00"),
        ({"cron": "0 9 5-9 1 *", "avoid": []}, "01-05 09:00, 01-06 09:00, 01-07 09:00"),
    ],
)
def test_repeats(schedule, instants):
    calendar = "SE" if "cron" in schedule else None
    assert coming(table(schedule, calendar=calendar), "01-01 12:00", 3) == instants


def test_a_shifted_month_counts_from_the_late_run():
    schedule = {"months": 2, "day": 20, "start": "2027-01-20 08:00", "missed": "shift"}
    assert coming(table(schedule, shifted_to=moment("02-03 11:30")), "02-03 11:30", 2) == "04-20 11:30, 06-20 11:30"


def test_postponing_agrees_with_a_walk_step_by_step():
    chance = random.Random(7)
    for _ in range(25):
        minutes, closed = chance.choice([7, 50, 300, 1440, 4320, 10080]), chance.sample(range(7), 3)
        avoid = [date(2024, 1, 1 + day).strftime("%a") for day in closed]
        start = datetime(2027, 3, 20) + timedelta(minutes=chance.randrange(10_000))
        schedule = {"every": f"{minutes}m", "elapsed": True, "avoid": avoid, "on_holiday": "postpone"}
        timetable = table(schedule | {"start": str(start), "run_at_start": True})
        walked = [instant_of(start, STOCKHOLM)]
        while len(walked) < 150:
            wall = due = wall_time(instant := walked[-1] + minutes * 60_000_000, STOCKHOLM)
            while wall.weekday() in closed:
                wall += timedelta(1)
            walked.append(instant if wall == due else instant_of(wall, STOCKHOLM))
        for index in chance.sample(range(149), 5):
            assert timetable.after(chance.randrange(walked[index], walked[index + 1]))[0] == walked[index + 1]


@pytest.mark.parametrize(
    ("schedule", "fault"),
    [
        ({"every": "1d", "day": 3}, 'day: has a meaning only with "months"'),
        ({"months": 1, "day": -29}, "-1 to -28"),
        ({"every": "1d", "run_at_start": True}, 'only with "start"'),
        ({"every": "1d", "on_holiday": "postpone"}, "elapsed: true"),
        ({"every": "1d", "allowance": "1m"}, "missed: skip"),
        ({"every": "1d", "avoid": "mon,tue,wed,thu,fri,sat,sun"}, "leaves no day"),
        ({"every": "1d", "avoid": "Caturday"}, "wants days of the week"),
        ({"cron": "@reboot", "jitter": "1m"}, "jitter: has no meaning"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(schedule, fault):
    with pytest.raises(Invalid, match=fault):
        table(schedule)
