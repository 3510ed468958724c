"""Lays the settings that commands have stored over those of config.yaml, which is never rewritten."""

from datetime import date
from typing import Any, NamedTuple

from tockd.config.calendars import HOLIDAYS, NO_HOLIDAYS, CalendarSettings
from tockd.config.settings import Settings

INTERPRETERS, CLOSED_DAYS = "interpreters", "closed_days"


class Stored(NamedTuple):
    revision: int
    interpreters: dict[str, Any]  # each with its `command`
    closed_days: dict[str, list[str]]  # by calendar

    def over(self, written: Settings) -> Settings:
        if not (self.interpreters or self.closed_days):
            return written
        calendars = dict(written.calendars)
        for name, days in self.closed_days.items():
            own = calendars.get(name) or (NO_HOLIDAYS if name == HOLIDAYS else None)
            if own:
                calendars[name] = _also_closed(own, days)
        interpreters = written.interpreters | {name: one["command"] for name, one in self.interpreters.items()}
        # Not `model_copy`, which would bring along the calendars that have been worked out.
        fields = {name: getattr(written, name) for name in Settings.model_fields}
        fields |= {"calendars": calendars, "interpreters": interpreters}
        return Settings.model_construct(written.model_fields_set, **fields)


NOTHING_STORED = Stored(0, {}, {})


def _also_closed(own: CalendarSettings, days: list[str]) -> CalendarSettings:
    return own.model_copy(update={"closed": own.closed + [(day, day) for day in map(date.fromisoformat, days)]})
