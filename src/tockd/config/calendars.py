"""The site's own calendars, and finding a calendar by its name."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import date
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from tockd.model.fields import FilledText, Name, Shape, as_list
from tockd.timing.calendars import DAY_NAMES, WEEKDAYS, Calendar
from tockd.timing.ics import read_ics
from tockd.timing.instants import parse_fixed_moment
from tockd.timing.public_holidays import public_calendar, public_names
from tockd.wire.errors import did_you_mean

MAX_ICS_BYTES = 5_000_000
MAX_DEPTH = 32
HOLIDAYS = "holidays"  # every site has it, closed on the days that are stored for it

_THROUGH = re.compile(r"\.\.+|\bto\b|\s-\s|\u2013")


def _day(text: Any) -> date:
    moment = parse_fixed_moment(str(text))
    if moment.clock is not None:
        raise ValueError(f'wants whole days; got "{text}"')
    return moment.day


def _span(value: Any) -> tuple[date, date]:
    if isinstance(value, dict) and value.keys() == {"from", "to"}:
        ends = [value["from"], value["to"]]
    elif isinstance(value, dict | list) or len(ends := _THROUGH.split(str(value))) > 2:
        raise ValueError('wants a date, or a range such as "2027-12-24..2027-12-31"')
    first, last = _day(ends[0]), _day(ends[-1])
    if last < first:
        raise ValueError(f"the range ends on {last}, before it begins on {first}")
    return first, last


def _weekday(value: Any) -> int:
    text = str(value).strip().lower()
    for number, name in enumerate(DAY_NAMES):
        if len(text) >= 2 and name.lower().startswith(text):
            return number
    raise ValueError(f'wants the name of a day, such as "Sat"; got "{text[:80]}"{did_you_mean(text, DAY_NAMES)}')


def _items(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else [] if value is None else as_list(value)


_Spans = Annotated[list[Annotated[tuple[date, date], PlainValidator(_span)]], BeforeValidator(_items)]


class CalendarSettings(Shape):
    base: Annotated[list[Name], BeforeValidator(_items)] = Field(default_factory=list)
    closed: _Spans = Field(default_factory=list)
    open: _Spans = Field(default_factory=list)
    ics: Annotated[list[FilledText], BeforeValidator(as_list)] = Field(default_factory=list)
    weekend: Annotated[list[Annotated[int, PlainValidator(_weekday)]], BeforeValidator(_items)] | None = None


NO_HOLIDAYS = CalendarSettings.model_construct(weekend=[])


def find_calendar(name: str, own: Mapping[str, CalendarSettings], folder: str) -> Calendar:
    """The site's own, or else a country's, a region's or a market's. ValueError names the cause."""
    return _Finder({HOLIDAYS: NO_HOLIDAYS, **own}, folder).find(name, ())


def calendar_files(own: Mapping[str, CalendarSettings], folder: str) -> list[str]:
    return sorted({_path(file, folder) for settings in own.values() for file in settings.ics})


class _Finder:
    def __init__(self, own: Mapping[str, CalendarSettings], folder: str) -> None:
        self._own = own
        self._folder = folder
        self._spellings = {name.casefold(): name for name in own}
        self._built: dict[str, Calendar] = {}

    def find(self, given: str, within: tuple[str, ...]) -> Calendar:
        name = given if given in self._own else self._spellings.get(given.strip().casefold())
        if name is None:
            return self._public(given, within)
        if name in within:
            # A site's "SE" can build on the country's.
            if name == within[-1] and (public := public_calendar(name)):
                return public
            raise ValueError(f'the calendar "{name}" is its own base: {" -> ".join((*within, name))}')
        if len(within) >= MAX_DEPTH:
            raise ValueError(f'the calendar "{within[0]}" has bases more than {MAX_DEPTH} deep')
        if name not in self._built:
            settings = self._own[name]
            bases = [self.find(base, (*within, name)) for base in settings.base]
            files = [_read_file(_path(file, self._folder)) for file in settings.ics]
            self._built[name] = _combined(name, settings, bases or [WEEKDAYS], files)
        return self._built[name]

    def _public(self, name: str, within: tuple[str, ...]) -> Calendar:
        if found := WEEKDAYS if name.strip().casefold() == WEEKDAYS.name else public_calendar(name):
            return found
        advice = did_you_mean(name, self._own) or did_you_mean(name, [WEEKDAYS.name, *public_names()])
        advice = advice or '; use a country ("SE"), a region ("DE-BY"), a market ("NYSE") or one from config.yaml'
        place = f' in the base of "{within[-1]}"' if within else ""
        raise ValueError(f'unknown calendar "{name[:100]}"{place}{advice}')


def _combined(
    name: str, settings: CalendarSettings, bases: list[Calendar], files: list[Callable[[date], str | None]]
) -> Calendar:
    sources = [*files, *(base.holiday_on for base in bases)]

    # Remembered, so that a base which is reached by many paths is asked once.
    @lru_cache(maxsize=2048)
    def is_weekend(day: date) -> bool:
        if _holds(settings.open, day):
            return False
        if settings.weekend is not None:
            return day.weekday() in settings.weekend
        return any(base.is_weekend(day) for base in bases)

    @lru_cache(maxsize=2048)
    def holiday_on(day: date) -> str | None:
        if _holds(settings.open, day):
            return None
        named = next(filter(None, (source(day) for source in sources)), None)
        return named or ("closed" if _holds(settings.closed, day) else None)

    return Calendar(name, is_weekend, holiday_on)


def _holds(spans: list[tuple[date, date]], day: date) -> bool:
    return any(first <= day <= last for first, last in spans)


def _path(file: str, folder: str) -> str:
    return os.path.join(folder, os.path.expanduser(file))


def _read_file(path: str) -> Callable[[date], str | None]:
    try:
        if not os.path.isfile(path):
            raise ValueError("there is no such file")
        if os.path.getsize(path) > MAX_ICS_BYTES:
            raise ValueError(f"it is larger than {MAX_ICS_BYTES:,} bytes")
        # Dates are ASCII, so a stray byte can spoil only a holiday's name.
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return read_ics(file.read())
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
