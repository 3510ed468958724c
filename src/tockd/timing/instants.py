"""Instants (microseconds since the epoch) to and from text."""

import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from tockd.timing.clock_change import instant_of, wall_time
from tockd.timing.durations import parse_duration

SECOND = 1_000_000
FIRST_YEAR, LAST_YEAR = 1970, 2999

_EPOCH = datetime(1970, 1, 1)
_DAYS_AHEAD = {"today": 0, "tomorrow": 1}
_LONGEST_TEXT = 100
_WANTED = 'write "2027-03-14 06:00", "2027-03-14T06:00:00Z", "20:15", "tomorrow 06:00", "+5m" or "now"'

_DELAY = re.compile(r"(?:\+|in )(.+)", re.IGNORECASE)
_YEAR_LAST = re.compile(r"\d{1,2}([-/.])\d{1,2}\1\d{2,4}\b")
_DAY = re.compile(r"(today|tomorrow|\d{4}([-/.])\d{1,2}\2\d{1,2}|\d{8})(?:$|t|,? (?:at )?)")
_CLOCK = re.compile(
    r"(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?= ?[ap]m))"
    r" ?(?P<half>[ap]m)? ?(?P<offset>z|utc|[-+]\d\d(?::?[0-5]\d)?)?"
)
_BASIC_CLOCK = re.compile(r"^(\d\d)(\d\d)(\d\d)?(?!\d)")


def to_rfc3339(instant: int) -> str:
    return (_EPOCH + timedelta(0, 0, instant)).isoformat() + "Z"


def date_of(instant: int, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(instant // SECOND, zone).date().isoformat()


def parse_moment(text: str, now: int, zone: ZoneInfo) -> int:
    """The instant that a person means. A time with no offset is in `zone`, under the clock-change rule."""
    spelling = " ".join(text.split())
    if spelling.lower() == "now":
        return now
    if delay := _DELAY.fullmatch(spelling):
        return now + round(parse_duration(delay[1]) * SECOND)
    try:
        return _read_moment(spelling.lower(), now, zone)
    except ValueError as error:
        raise ValueError(f'cannot read "{spelling[:_LONGEST_TEXT]}" as a time: {error}') from None


def _read_moment(text: str, now: int, zone: ZoneInfo) -> int:
    if _YEAR_LAST.match(text):
        raise ValueError("the order of day, month and year is ambiguous; write the date as YYYY-MM-DD")
    day = _DAY.match(text)
    if day:
        clock, offset = _read_clock(_BASIC_CLOCK.sub(_with_colons, text[day.end() :]) or "00:00")
    else:
        clock, offset = _read_clock(text)

    def instant_on(local_date: date) -> int:
        wall = datetime.combine(local_date, clock)
        return instant_of(wall, zone) if offset is None else (wall - offset - _EPOCH) // timedelta(microseconds=1)

    today = (wall_time(now, zone) if offset is None else _EPOCH + timedelta(0, 0, now) + offset).date()
    if day:
        return instant_on(_read_date(day[1], today))
    coming = (instant_on(today + timedelta(days)) for days in range(3))
    return next(instant for instant in coming if instant > now)


def _with_colons(basic: re.Match[str]) -> str:
    return ":".join(filter(None, basic.groups()))


def _read_date(text: str, today: date) -> date:
    if text in _DAYS_AHEAD:
        return today + timedelta(_DAYS_AHEAD[text])
    year, month, day = map(int, (text[:4], text[4:6], text[6:]) if text.isdigit() else re.split("[-/.]", text))
    if not FIRST_YEAR <= year <= LAST_YEAR:
        raise ValueError(f"the year must be from {FIRST_YEAR} to {LAST_YEAR}")
    return date(year, month, day)


def _read_clock(text: str) -> tuple[time, timedelta | None]:
    found = _CLOCK.fullmatch(text)
    if not found:
        raise ValueError(_WANTED)
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour must be from 1 to 12")
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    return time(hour, minute, second, microsecond), _read_offset(found["offset"])


def _read_offset(text: str | None) -> timedelta | None:
    if text is None:
        return None
    if text in ("z", "utc"):
        return UTC.utcoffset(None)
    if int(text[1:3]) > 23:
        raise ValueError("an offset from UTC must be under 24 hours")
    return time.fromisoformat("00:00" + text).utcoffset()
