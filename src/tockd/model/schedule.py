"""When a job runs by itself."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, model_validator

from tockd.model.fields import Shape
from tockd.timing.cron import Cron


def _cron_line(text: str) -> str:
    Cron(text)
    return text


class Schedule(Shape):
    cron: Annotated[str, AfterValidator(_cron_line)]
    missed: Literal["latest", "all", "skip"] = "latest"

    @model_validator(mode="before")
    @classmethod
    def _from_cron_line(cls, value: Any) -> Any:
        return {"cron": _cron_line(value)} if isinstance(value, str) else value

    @cached_property
    def rule(self) -> Cron:
        return Cron(self.cron)

    @property
    def default_overlap(self) -> str:
        return "skip" if self.rule.repeats_within_day else "wait"


def next_instant(schedules: Sequence[Schedule], after: int, zone: ZoneInfo) -> tuple[int, Schedule] | None:
    """The first instant of any of them, and whose it is. Schedules that share an instant make one run."""
    coming = []
    for schedule in schedules:
        with contextlib.suppress(ValueError):  # the zone skips every one of its times
            coming.append((schedule.rule.after(after, zone), schedule))
    return min(coming, key=lambda pair: pair[0], default=None)
