"""The calendars of countries, regions and markets, from the holidays library."""

import importlib
from datetime import date
from functools import cache, lru_cache
from typing import Any

from tockd.timing.calendars import Calendar
from tockd.wire.errors import did_you_mean

# Whole days off for everyone. The "bank" and "half_day" lists hold afternoons and working days too.
_CATEGORIES = ("public", "de_facto")


def public_calendar(name: str) -> Calendar | None:
    """None if no country or market has that name. ValueError if the country has no such region."""
    code, dash, region = name.strip().replace("_", "-").partition("-")
    if (entry := _entries().get(code.upper().replace(" ", ""))) is None:
        return None
    code, module, class_name = entry
    source = getattr(importlib.import_module(module), class_name)
    if not dash:
        return _calendar(code, source, None)
    regions = {known: known for known in source.subdivisions} | source.subdivisions_aliases
    for spelling, known in regions.items():
        if spelling.replace("_", "-").casefold() == region.casefold():
            return _calendar(f"{code}-{known}", source, known)
    advice = did_you_mean(region, regions).replace('mean "', f'mean "{code}-')
    advice = advice or f"; it has {', '.join(source.subdivisions) or 'none'}"
    raise ValueError(f'unknown calendar "{name[:100]}": {code} has no such region{advice}')


def public_names() -> list[str]:
    return [entry[0] for entry in _entries().values()]


@cache
def _entries() -> dict[str, tuple[str, str, str]]:
    """From the registry, since the library's own listing imports each of its hundreds of modules."""
    from holidays.registry import COUNTRIES, FINANCIAL

    return {
        name.upper(): (name, f"holidays.{package}.{module}", names[0])
        for package, registry in (("financial", FINANCIAL), ("countries", COUNTRIES))
        for module, names in registry.items()
        for name in names
    }


@cache
def _calendar(name: str, source: Any, region: str | None) -> Calendar:
    categories = [category for category in _CATEGORIES if category in source.supported_categories]
    # Named, so that the locale of the process does not choose it.
    language = "en_US" if "en_US" in source.supported_languages else source.default_language

    @lru_cache(maxsize=128)
    def in_year(year: int) -> tuple[dict[date, str], Any]:
        known = source(years=year, expand=False, subdiv=region, categories=categories, language=language)
        # Sweden lists every Sunday, which would outlast a site's own weekend.
        names = {day: "; ".join(each for each in known.get_list(day) if each != "Sunday") for day in known}
        return names, known

    def is_weekend(day: date) -> bool:
        known = in_year(day.year)[1]
        return known.is_weekend(day) and day not in known.weekend_workdays

    return Calendar(name, is_weekend, lambda day: in_year(day.year)[0].get(day) or None)
