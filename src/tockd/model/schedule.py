"""When a job runs by itself."""

from functools import cached_property
from typing import Annotated, Any, Literal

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
