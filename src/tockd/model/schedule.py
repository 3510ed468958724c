"""When a job runs by itself, as its file says it. `timetable` turns that into instants."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from tockd.model.fields import Duration, Shape, as_list
from tockd.model.problems import Misplaced
from tockd.timing.calendars import DAY_NAMES
from tockd.timing.cron import Cron
from tockd.timing.instants import DAY_SECONDS, FixedMoment, clock_at, clock_text, parse_fixed_moment, parse_time_of_day
from tockd.timing.rrule import Rule, parse_rule
from tockd.timing.words import business_day_words, interval_words, length_words, month_words, rule_words

_KINDS = ("cron", "every", "rrule", "business_day", "months")
BOOT = "@reboot"
HOLIDAYS = "holidays"
_AVOIDABLE = {name.lower()[:length]: name for name in DAY_NAMES for length in (3, None)} | {HOLIDAYS: HOLIDAYS}

# Many jobs share a few lines.
_cron = lru_cache(maxsize=1024)(Cron)
_rule = lru_cache(maxsize=1024)(parse_rule)


def _cron_line(text: str) -> str:
    if text.strip().lower() == BOOT:
        return BOOT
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


def _day_of_month(day: int) -> int:
    if not (1 <= day <= 31 or -28 <= day <= -1):
        raise ValueError(f"wants 1 to 31 from the month's start, or -1 to -28 from its end; got {day}")
    return day


def _days_to_avoid(value: Any) -> list[str]:
    names = set()
    for item in value.split(",") if isinstance(value, str) else as_list(value):
        if not (name := _AVOIDABLE.get(str(item).strip().lower())):
            raise ValueError(f'wants days of the week, such as Sat, or "{HOLIDAYS}"; got "{str(item)[:80]}"')
        names.add(name)
    if names.issuperset(DAY_NAMES):
        raise ValueError("leaves no day of the week")
    return [name for name in (*DAY_NAMES, HOLIDAYS) if name in names]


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
    months: Annotated[int, Field(ge=1, le=1200)] | None = None
    day: Annotated[int, AfterValidator(_day_of_month)] | None = None
    at: TimeOfDay | None = None
    elapsed: bool = False
    avoid: Annotated[list[str], BeforeValidator(_days_to_avoid)] | None = None
    on_holiday: Literal["skip", "next", "previous", "postpone"] = "skip"
    missed: Literal["latest", "all", "skip", "shift"] = "latest"
    allowance: Annotated[Duration, AfterValidator(_interval)] | None = None
    jitter: Duration = 0
    run_at_start: bool = False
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
        self._refuse_idle_keys()
        if self.missed == "shift" and not (self.every or self.months):
            raise Misplaced('"shift" needs "every" or "months", since other schedules have fixed times', "missed")
        if self.at is not None and self.every and not self.whole_days:
            raise Misplaced('needs "every" in whole days; give "start" a time to count from', "at")
        if self.at is not None and (self.cron or (self.recurrence and self.recurrence.names_its_hours)):
            raise Misplaced(f'cannot stand beside this "{kinds[0]}", which has its own times', "at")
        if self.recurrence and self.recurrence.count and not (self.start or self.recurrence.start):
            raise Misplaced('COUNT needs a "start" to count from', "rrule")
        if self.first and self.last and self.first.offset == self.last.offset and self.last.day < self.first.day:
            raise Misplaced(f'is before "start" ({self.first})', "end")
        return self

    def _refuse_idle_keys(self) -> None:
        if self.is_boot and (others := sorted(self.model_fields_set - {"cron"})):
            raise Misplaced(f'has no meaning for "{BOOT}"', others[0])
        for key, needed in (("day", "months"), ("elapsed", "every"), ("run_at_start", "start")):
            if getattr(self, key) and not getattr(self, needed):
                raise Misplaced(f'has a meaning only with "{needed}"', key)
        if self.allowance and self.missed != "skip":
            raise Misplaced('has a meaning only with "missed: skip"', "allowance")
        if self.on_holiday == "postpone" and (not self.every or self.whole_days):
            raise Misplaced('"postpone" needs "every", and for whole days "elapsed: true"', "on_holiday")

    @property
    def is_boot(self) -> bool:
        return self.cron == BOOT

    @cached_property
    def line(self) -> Cron | None:
        return _cron(self.cron) if self.cron and not self.is_boot else None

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
        """The days in `every`, or 0 if it is no whole number of them, or is elapsed time."""
        if self.elapsed:
            return 0
        return int(self.every // DAY_SECONDS) if self.every and self.every % DAY_SECONDS == 0 else 0

    @cached_property
    def repeats_within_day(self) -> bool:
        if rule := self.line or self.recurrence:
            return rule.repeats_within_day
        return self.every is not None and self.every < DAY_SECONDS

    @property
    def on_closed_day(self) -> str:
        """`on_holiday` as it takes effect."""
        only_skips = self.business_day or (self.repeats_within_day and self.on_holiday != "postpone")
        return "skip" if only_skips else self.on_holiday

    @property
    def default_overlap(self) -> str:
        return "skip" if self.repeats_within_day else "wait"

    @cached_property
    def key(self) -> str:
        """Leaves out what moves no instant: spelling, `missed` and `jitter`."""
        rule = self.line.key if self.line else self.recurrence or self.every or self.business_day
        variant = (self.months, self.day, self.whole_days, self.avoid, self.run_at_start)
        return repr((rule, variant, self.at, self.on_closed_day, self.first, self.last))

    @cached_property
    def words(self) -> str:
        parts = [self._kind_words() + ("" if self.at is None else f" at {clock_text(clock_at(self.at))}")]
        if self.first:
            parts.append(f"first at {self.first}" if self.run_at_start else f"from {self.first}")
        if self.last:
            parts.append(f"until {self.last}")
        if self.avoid:
            parts.append(f"not on {' or '.join(self.avoid)}")
        if self.on_closed_day != "skip":
            way = "previous" if self.on_closed_day == "previous" else "next"
            when = "open day instead" if self.avoid else "business day when the calendar is closed"
            parts.append(f"moved to the {way} {when}")
        if self.jitter:
            parts.append(f"delayed by up to {length_words(self.jitter)}")
        return ", ".join(parts)

    def _kind_words(self) -> str:
        if self.is_boot:
            return "When the machine starts"
        if self.months:
            return month_words(self.months, self.day)
        if self.line:
            return self.line.words
        if rule := self.recurrence:
            start = rule.start or self.first
            minute = start.clock.minute if start and start.clock else 0
            by_hour = rule.hours and rule.tick == DAY_SECONDS
            return rule_words(replace(rule, minutes=rule.minutes or (minute,)) if by_hour else rule)
        return interval_words(self.every) if self.every else business_day_words(self.business_day or ())
