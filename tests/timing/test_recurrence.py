import random
from datetime import datetime, timedelta
from itertools import islice

import pytest
from dateutil.rrule import rrulestr

from tockd.timing.recurrence import Recurrence
from tockd.timing.rrule import parse_rule
from tockd.timing.zones import find_zone

PARTS = {
    "YEARLY": ["", "BYMONTH=3,11;BYDAY=-1SU", "BYWEEKNO=1,53;BYDAY=MO,SU", "BYYEARDAY=-1,100", "BYDAY=20MO"],
    "MONTHLY": ["", "BYDAY=2TU,-1FR", "BYMONTHDAY=31,-2", "BYDAY=MO,TU,WE,TH,FR;BYHOUR=6,18;BYSETPOS=2,-1"],
    "WEEKLY": ["", "BYDAY=TU,SU;WKST=SU", "BYDAY=TU,SU", "BYDAY=MO,FR,SA;BYSETPOS=-2", "BYMONTH=1,12;BYDAY=WE"],
    "DAILY": ["", "BYMONTH=2", "BYHOUR=1,13;BYMINUTE=0,30", "COUNT=20", "UNTIL=20280101T120000"],
    "HOURLY": ["", "BYDAY=SA", "BYMINUTE=5,10,50;BYSETPOS=-1", "COUNT=30"],
    "MINUTELY": ["", "BYHOUR=9,10", "BYSECOND=0,30"],
    "SECONDLY": ["", "BYMINUTE=0"],
}


@pytest.mark.parametrize("frequency", PARTS)
def test_beginning_anywhere_agrees_with_walking_from_the_start(frequency):
    chance = random.Random(frequency)
    for part in PARTS[frequency]:
        for interval in (1, 2, 7):
            text = f"FREQ={frequency};INTERVAL={interval};{part}".rstrip(";")
            start = datetime(2026, 1, 1) + timedelta(seconds=chance.randrange(365 * 86_400))
            if frequency == "WEEKLY" and "BYSETPOS" in part:  # dateutil counts a first week from the start only
                start -= timedelta(start.weekday())
            right = list(islice(rrulestr(text, dtstart=start), 40))
            recurrence = Recurrence(parse_rule(text), start, find_zone("UTC"))
            assert list(islice(recurrence.wall_times_after(datetime(2000, 1, 1)), 40)) == right, (text, start)
            for index in chance.sample(range(len(right) - 1), 5):
                asked = right[index] + (right[index + 1] - right[index]) * chance.choice([0, chance.random()])
                assert next(recurrence.wall_times_after(asked)) == right[index + 1], (text, start, asked)


def test_numbered_and_plain_weekdays_add_up():
    recurrence = Recurrence(parse_rule("FREQ=MONTHLY;BYDAY=1MO,FR"), datetime(2027, 2, 1), find_zone("UTC"))
    assert [wall.day for wall in islice(recurrence.wall_times_after(datetime(2027, 1, 1)), 6)] == [1, 5, 12, 19, 26, 1]
