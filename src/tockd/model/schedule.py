"""When a job runs by itself, as its file says it. `timetable` turns that into instants."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from tockd.model.fields import Duration, Shape, as_list
from tockd.model.problems import Misplaced
from tockd.timing.cron import Cron
from tockd.timing.instants import DAY_SECONDS, FixedMoment, clock_at, clock_text, parse_fixed_moment, parse_time_of_day
from tockd.timing.rrule import Rule, parse_rule
from tockd.timing.words import business_day_words, interval_words, length_words, rule_words

_KINDS = ("cron", "every", "rrule", "business_day")

# Many jobs share a few lines.
_cron = lru_cache(maxsize=1024)(Cron)
_rule = lru_cache(maxsize=1024)(parse_rule)


def _cron_line(text: str) -> str:
    _cron(text)
    return text


def _rule_text(text: str) -> str:
    _rule(text)
    return text


def _interval(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("must be at least 1 second")
    return seconds


def _day_numbers(value: Any) -> list[int]:
    numbers = set()
    for item in value.split(",") if isinstance(value, str) else as_list(value):
        try:
            number = int(str(item))
        except ValueError:
            number = 0
        if not 1 <= abs(number) <= 31:
            wanted = "wants 1 to 31 from the month's start, or -1 to -31 from its end"
            raise ValueError(f'{wanted}; got "{str(item)[:80]}"')
        numbers.add(number)
    return sorted(numbers)


def _moment(value: Any) -> str:
    parse_fixed_moment(str(value))
    return str(value)


TimeOfDay = Annotated[int, BeforeValidator(lambda value: parse_time_of_day(str(value)))]
"""Seconds after midnight, written as "08:00" or "6am"."""

_Moment = Annotated[str, PlainValidator(_moment)]


class Schedule(Shape):
    cron: Annotated[str, AfterValidator(_cron_line)] | None = None
    every: Annotated[Duration, AfterValidator(_interval)] | None = None
    rrule: Annotated[str, AfterValidator(_rule_text)] | None = None
    business_day: Annotated[list[int], Field(min_length=1), BeforeValidator(_day_numbers)] | None = None
    at: TimeOfDay | None = None
    on_holiday: Literal["skip", "next", "previous"] = "skip"
    missed: Literal["latest", "all", "skip", "shift"] = "latest"
    jitter: Duration = 0
    start: _Moment | None = None
    end: _Moment | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_cron_line(cls, value: Any) -> Any:
        return {"cron": _cron_line(value)} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if not kinds:
            raise ValueError(f"needs one of {', '.join(_KINDS)}")
        if len(kinds) > 1:
            raise Misplaced(f'cannot stand beside "{kinds[0]}"; for both, list two schedules', kinds[1])
        if self.missed == "shift" and not self.every:
            raise Misplaced('"shift" needs "every", since other schedules have fixed times', "missed")
        if self.at is not None and self.every and not self.whole_days:
            raise Misplaced('needs "every" in whole days; give "start" a time to count from', "at")
        if self.at is not None and (self.cron or (self.recurrence and self.recurrence.names_its_hours)):
            raise Misplaced(f'cannot stand beside this "{kinds[0]}", which has its own times', "at")
        if self.recurrence and self.recurrence.count and not (self.start or self.recurrence.start):
            raise Misplaced('COUNT needs a "start" to count from', "rrule")
        if self.first and self.last and self.first.offset == self.last.offset and self.last.day < self.first.day:
            raise Misplaced(f'is before "start" ({self.first})', "end")
        return self

    @cached_property
    def line(self) -> Cron | None:
        return _cron(self.cron) if self.cron else None

    @cached_property
    def recurrence(self) -> Rule | None:
        return _rule(self.rrule) if self.rrule else None

    @cached_property
    def first(self) -> FixedMoment | None:
        return parse_fixed_moment(self.start) if self.start else None

    @cached_property
    def last(self) -> FixedMoment | None:
        return parse_fixed_moment(self.end) if self.end else None

    @property
    def whole_days(self) -> int:
        """The days in `every`, or 0 if it is no whole number of them."""
        return int(self.every // DAY_SECONDS) if self.every and self.every % DAY_SECONDS == 0 else 0

    @cached_property
    def repeats_within_day(self) -> bool:
        if rule := self.line or self.recurrence:
            return rule.repeats_within_day
        return self.every is not None and self.every < DAY_SECONDS

    @property
    def on_closed_day(self) -> str:
        """`on_holiday` as it takes effect."""
        return "skip" if self.repeats_within_day or self.business_day else self.on_holiday

    @property
    def default_overlap(self) -> str:
        return "skip" if self.repeats_within_day else "wait"

    @cached_property
    def key(self) -> str:
        """Leaves out what moves no instant: spelling, `missed` and `jitter`."""
        rule = self.line.key if self.line else self.recurrence or self.every or self.business_day
        return repr((rule, self.at, self.on_closed_day, self.first, self.last))

    @cached_property
    def words(self) -> str:
        parts = [self._kind_words() + ("" if self.at is None else f" at {clock_text(clock_at(self.at))}")]
        if self.first:
            parts.append(f"from {self.first}")
        if self.last:
            parts.append(f"until {self.last}")
        if self.on_closed_day != "skip":
            parts.append(f"moved to the {self.on_closed_day} business day when the calendar is closed")
        if self.jitter:
            parts.append(f"delayed by up to {length_words(self.jitter)}")
        return ", ".join(parts)

    def _kind_words(self) -> str:
        if self.line:
            return self.line.words
        if rule := self.recurrence:
            start = rule.start or self.first
            minute = start.clock.minute if start and start.clock else 0
            by_hour = rule.hours and rule.tick == DAY_SECONDS
            return rule_words(replace(rule, minutes=rule.minutes or (minute,)) if by_hour else rule)
        return interval_words(self.every) if self.every else business_day_words(self.business_day or ())
