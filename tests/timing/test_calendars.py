from datetime import date, timedelta

import pytest

from tockd.config.calendars import CalendarSettings, calendar_files, find_calendar
from tockd.model.problems import validate
from tockd.wire.errors import Invalid


def find(name, folder=".", **own):
    return find_calendar(name, {key: validate(CalendarSettings, value) for key, value in own.items()}, str(folder))


def why(calendar, *days):
    return [calendar.why_closed(date.fromisoformat(day)) for day in days]


@pytest.mark.parametrize(
    ("name", "day", "reason"),
    [
        ("se", "2027-06-25", "Midsummer Eve"),
        ("Sweden", "2027-01-10", "weekend"),
        ("SE", "2027-04-30", None),  # a half day
        ("NO", "2024-05-17", "Constitution Day"),
        ("de-by", "2027-01-06", "Epiphany"),
        ("DE", "2027-01-06", None),
        ("GB-England", "2027-03-29", "Easter Monday"),
        ("US", "2021-12-31", "New Year's Day (observed)"),
        ("nyse", "2021-12-31", None),
        ("NYSE", "2027-03-26", "Good Friday"),
        ("NYSE", "2027-11-26", None),  # closes early
        ("ECB", "2026-04-06", "Easter Monday"),
        ("SA", "2027-01-08", "weekend"),
        ("SA", "2027-01-10", None),
        ("AE", "2021-06-04", "weekend"),  # a Friday, before the weekend moved
        ("AE", "2022-06-03", None),
        ("CN", "2024-02-04", None),  # a working Sunday
        ("SSE", "2024-02-04", "weekend"),
    ],
)
def test_public_calendars(name, day, reason):
    calendar = find(name)
    assert why(calendar, day) == [reason]
    assert calendar.is_open(date.fromisoformat(day)) == (reason is None)


def test_the_new_york_exchange_traded_on_252_days_of_2024():
    assert sum(find("NYSE").is_open(date(2024, 1, 1) + timedelta(n)) for n in range(366)) == 252


def test_a_sites_own_dates():
    closed = ["2027-07-05..2027-07-06", "2027/8/2 to 2027/8/3", {"from": "2027-09-01", "to": "2027-09-01"}]
    calendar = find("Ours", ours={"base": ["SE", "NYSE"], "closed": closed, "open": "2027-01-06, 2027-01-09"})
    assert why(calendar, "2027-07-06", "2027-08-03", "2027-09-01") == ["closed"] * 3
    assert why(calendar, "2027-01-06", "2027-01-09", "2027-07-07") == [None] * 3
    assert why(calendar, "2027-06-25", "2027-11-25", "2027-01-10") == ["Midsummer Eve", "Thanksgiving Day", "weekend"]


def test_a_weekend_of_its_own_keeps_the_holidays():
    calendar = find("SE", SE={"base": "SE", "weekend": ["fri", "Saturday"]})
    assert why(calendar, "2027-01-08", "2027-01-10", "2027-03-28") == ["weekend", None, "Easter Sunday"]
    assert why(find("always", always={"weekend": []}), "2027-01-09") == [None]


@pytest.mark.parametrize(
    ("name", "own", "message"),
    [
        ("NYSEE", {}, 'did you mean "NYSE"'),
        ("DE-BAYER", {}, 'did you mean "DE-Bayern"'),
        ("ofice", {"office": {}}, 'did you mean "office"'),
        ("a", {"a": {"base": "b"}, "b": {"base": "A"}}, "a -> b -> a"),
        ("a", {"a": {"base": "a"}}, "its own base"),
        ("a", {"a": {"base": "Swedn"}}, 'base of "a"; did you mean "Sweden"'),
        ("a", {"a": {"ics": "none.ics"}}, "none.ics: there is no such file"),
        ("a", {"a": {"closed": "2027-02-30"}}, "2027-02-30"),
        ("a", {"a": {"closed": "2027-02-02..2027-02-01"}}, "before it begins"),
        ("a", {"a": {"weekend": "Fridy"}}, 'did you mean "Friday"'),
    ],
)
def test_refusals(name, own, message):
    with pytest.raises((ValueError, Invalid), match=message):
        find(name, **own)


def ics(*events):
    body = "".join(f"BEGIN:VEVENT\n{event.replace(' ', chr(10))}\nEND:VEVENT\n" for event in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{body}END:VCALENDAR\n"


def from_file(folder, text):
    (folder / "days.ics").write_bytes(text.encode())
    return find("ours", folder, ours={"ics": "days.ics", "weekend": []})


EVENTS = ics(
    "SUMMARY:Städdag DTSTART;VALUE=DATE:20270201",
    "SUMMARY:Winter DTSTART;VALUE=DATE:19991231 DTEND;VALUE=DATE:20000102 RRULE:FREQ=YEARLY",
    "SUMMARY:Move DTSTART;VALUE=DATE:20270301 DURATION:P2D RDATE;VALUE=DATE:20270310",
    "UID:1 SUMMARY:Stock DTSTART;VALUE=DATE:20270405 RRULE:FREQ=WEEKLY;COUNT=4 EXDATE;VALUE=DATE:20270412",
    "UID:1 SUMMARY:Stock RECURRENCE-ID;VALUE=DATE:20270419 DTSTART;VALUE=DATE:20270420",
    "SUMMARY:Off STATUS:CANCELLED DTSTART;VALUE=DATE:20270503",
    "SUMMARY:Meeting DTSTART:20270504T090000Z DTEND:20270504T170000Z",
    "SUMMARY:Local DTSTART;TZID=Europe/Stockholm:20270601T000000 DTEND;TZID=Europe/Stockholm:20270602T000000",
    "SUMMARY:Utc DTSTART:20270606T220000Z DTEND:20270607T220000Z",
)


@pytest.mark.parametrize(
    "text",
    [EVENTS, "\ufeff" + EVENTS.replace("\n", "\r\n"), EVENTS.replace("\n", " \n\n"), EVENTS.replace(";VALUE=DATE", "")],
    ids=["plain", "windows", "spaced", "untyped"],
)
def test_events_of_a_file(tmp_path, text):
    calendar = from_file(tmp_path, text)
    year = (date(2027, 1, 1) + timedelta(n) for n in range(365))
    assert ", ".join(f"{day:%m-%d} {calendar.why_closed(day)}" for day in year if not calendar.is_open(day)) == (
        "01-01 Winter, 02-01 Städdag, 03-01 Move, 03-02 Move, 03-10 Move, 03-11 Move, "
        "04-05 Stock, 04-20 Stock, 04-26 Stock, 06-01 Local, 06-07 Utc, 12-31 Winter"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<html>", "no iCalendar file"),
        (EVENTS[:300], "cut short"),
        (ics("SUMMARY:Bad DTSTART;VALUE=DATE:20270230"), '"Bad".*DTSTART'),
        (ics("SUMMARY:Bad"), "no DTSTART"),
        (ics("DTSTART;VALUE=DATE:20270201 RRULE:FREQ=DAILY;INTERVAL=0"), "INTERVAL"),
        (ics("DTSTART:20270504T090000Z"), "no event that lasts a whole day"),
    ],
)
def test_bad_files(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"days.ics: .*{message}"):
        from_file(tmp_path, text)


def test_calendar_files():
    own = {"a": CalendarSettings(ics=["a.ics", "/etc/b.ics"]), "b": CalendarSettings(ics="a.ics")}
    assert calendar_files(own, "/home") == ["/etc/b.ics", "/home/a.ics"]
