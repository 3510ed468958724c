"""Lengths of time, as people write them."""

import re

from tockd.wire.errors import did_you_mean

_DAY = 86_400
MAX_YEARS = 100

_SPELLINGS = {
    "ms msec msecs millisecond milliseconds": 0.001,
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": _DAY,
    "w wk wks week weeks": 7 * _DAY,
    "y yr yrs year years": 365 * _DAY,
}
_UNITS = {unit: seconds for units, seconds in _SPELLINGS.items() for unit in units.split()}
_MONTH_UNITS = {"mo", "mon", "mos", "month", "months"}

_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_BARE_SECONDS = re.compile(rf"{_NUMBER}(?:[eE][-+]?[0-9]+)?")
_TERM = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)")
_TERMS = re.compile(rf"{_TERM.pattern}(?:,?\s*(?:and\s+)?{_TERM.pattern})*")
_LONGEST_TEXT = 100
_WANTED = 'write seconds, or a number with a unit, such as "30s", "5m", "1h30m" or "2 days"'


def parse_duration(value: str | int | float) -> float:
    """Seconds. A day is 24 hours and a year is 365 days."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value != value:
        raise ValueError(f"{value!r:.100} is not a duration; {_WANTED}")
    seconds = _read(value.strip()) if isinstance(value, str) else value
    if seconds < 0:
        raise ValueError(f"a duration cannot be negative, and {value!r} is")
    if seconds > MAX_YEARS * _UNITS["year"]:
        raise ValueError(f"a duration can be at most {MAX_YEARS} years, and {value!r:.100} is longer")
    return float(seconds)


def _read(text: str) -> float:
    sign, digits = (-1, text[1:]) if text.startswith("-") else (1, text)
    if len(text) <= _LONGEST_TEXT:
        if _BARE_SECONDS.fullmatch(digits):
            return sign * float(digits)
        if _TERMS.fullmatch(digits):
            total = sum(float(count) * _unit_length(unit, text) for count, unit in _TERM.findall(digits))
            return sign * round(total, 9)
    raise ValueError(f'"{text[:_LONGEST_TEXT]}" is not a duration; {_WANTED}')


def _unit_length(unit: str, text: str) -> float:
    if unit == "M":
        raise ValueError(f'"M" in "{text}" could mean minutes or months; write "m" for minutes, or count in days')
    if unit.lower() in _MONTH_UNITS:
        raise ValueError(f'"{text}" has no fixed length, since months differ; count in days, such as "30d"')
    if unit.lower() not in _UNITS:
        advice = did_you_mean(unit, _UNITS) or "; use ms, s, m, h, d, w or y"
        raise ValueError(f'unknown unit "{unit}" in "{text}"{advice}')
    return _UNITS[unit.lower()]
