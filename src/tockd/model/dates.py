"""A run's business date, as templates and `when` see it."""

from __future__ import annotations

import calendar
import datetime
from collections.abc import Callable

_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_LONGEST_CLOSURE = 731  # days


def _is_weekday(day: datetime.date) -> bool:
    return day.weekday() < 5


class BusinessDate(str):
    """The text `YYYY-MM-DD`. Templates can read each of its properties, and call `strftime`."""

    _date: datetime.date
    _is_open: Callable[[datetime.date], bool]

    def __new__(cls, iso: str, is_open: Callable[[datetime.date], bool] | None = None) -> BusinessDate:
        date = datetime.date.fromisoformat(iso)
        self = super().__new__(cls, date.isoformat())
        self._date = date
        self._is_open = is_open or _is_weekday
        return self

    @property
    def year(self) -> int:
        return self._date.year

    @property
    def month(self) -> int:
        return self._date.month

    @property
    def day(self) -> int:
        return self._date.day

    @property
    def weekday(self) -> int:
        """1 is Monday."""
        return self._date.isoweekday()

    @property
    def day_name(self) -> str:
        """In English whatever the locale, so that a `when` means the same on every node."""
        return _DAY_NAMES[self._date.weekday()]

    @property
    def iso(self) -> str:
        return str(self)

    @property
    def compact(self) -> str:
        return self.replace("-", "")

    @property
    def is_month_start(self) -> bool:
        return self.day == 1

    @property
    def is_month_end(self) -> bool:
        return self.day == self._days_in_month()

    @property
    def is_business_day(self) -> bool:
        return bool(self._is_open(self._date))

    @property
    def is_first_business_day(self) -> bool:
        return self.is_business_day and not self._open_on_any(range(1, self.day))

    @property
    def is_last_business_day(self) -> bool:
        return self.is_business_day and not self._open_on_any(range(self.day + 1, self._days_in_month() + 1))

    @property
    def previous_day(self) -> BusinessDate:
        return self._moved_to(self._date - datetime.timedelta(1))

    @property
    def previous_business_day(self) -> BusinessDate:
        for days in range(1, _LONGEST_CLOSURE + 1):
            if self._is_open(earlier := self._date - datetime.timedelta(days)):
                return self._moved_to(earlier)
        raise ValueError("the calendar has no business day in the two years before this date")

    @property
    def month_start(self) -> BusinessDate:
        return self._moved_to(self._date.replace(day=1))

    @property
    def month_end(self) -> BusinessDate:
        return self._moved_to(self._date.replace(day=self._days_in_month()))

    def strftime(self, format: str) -> str:
        return self._date.strftime(format)

    def _days_in_month(self) -> int:
        return calendar.monthrange(self.year, self.month)[1]

    def _open_on_any(self, days: range) -> bool:
        return any(self._is_open(self._date.replace(day=day)) for day in days)

    def _moved_to(self, date: datetime.date) -> BusinessDate:
        return BusinessDate(date.isoformat(), self._is_open)


DATE_FIELDS = frozenset(name for name, member in vars(BusinessDate).items() if isinstance(member, property))
