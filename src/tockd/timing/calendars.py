"""Calendars: which days are open for business."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from tockd.timing.clock_change import YEARS_SEARCHED

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WEEKEND = "weekend"


@dataclass(frozen=True)
class Calendar:
    """Weekends and holidays are kept apart, so that a calendar built on this one can have its own weekend."""

    name: str
    is_weekend: Callable[[date], bool] = lambda day: day.weekday() >= 5
    holiday_on: Callable[[date], str | None] = lambda day: None

    def is_open(self, day: date) -> bool:
        return not self.is_weekend(day) and self.holiday_on(day) is None

    def why_closed(self, day: date) -> str | None:
        """The holiday's name, or "weekend"."""
        return self.holiday_on(day) or (WEEKEND if self.is_weekend(day) else None)

    def open_day_beyond(self, day: date, step: int) -> date | None:
        """The nearest open day after this one (step 1) or before it (step -1)."""
        days = (day + timedelta(step * distance) for distance in range(1, YEARS_SEARCHED * 366))
        return next(filter(self.is_open, days), None)


WEEKDAYS = Calendar("weekdays")
