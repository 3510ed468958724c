"""A job: a step with triggers."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from tockd.model import plugins
from tockd.model.fields import Name, Text, VariableName, ZoneName
from tockd.model.params import Param
from tockd.model.policies import Keep
from tockd.model.problems import Misplaced, validate
from tockd.model.schedule import Schedule
from tockd.model.step import Step
from tockd.timing.instants import SECOND
from tockd.timing.zones import find_zone
from tockd.wire.errors import Invalid

MAX_DEPTH = 64
_ANY_RECENT_INSTANT = 1_800_000_000 * SECOND


def _one_or_several(value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, list):
        return parse(value)
    # Checked alone, so that a fault's path has no index that the user never wrote.
    return [] if value is None else [Schedule.model_validate(value)]


class Job(Step):
    labels: dict[Name, Text] | None = None
    params: dict[VariableName, Param] = Field(default_factory=dict)
    timezone: ZoneName | None = None
    schedule: Annotated[list[Schedule], WrapValidator(_one_or_several)] = Field(default_factory=list)
    overlap: Literal["skip", "wait", "replace", "allow"] | None = None
    keep: Keep | None = None
    context: Name | None = None
    meta: dict[str, Any] | None = None
    plugin_triggers: dict[str, dict[str, Any]] = Field(default_factory=dict, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _gather_plugin_triggers(cls, value: Any) -> Any:
        return cls.gather_plugins(value, plugins.TRIGGERS, "plugin_triggers", given_by_tockd=2)

    @model_validator(mode="after")
    def _usable_params(self) -> Self:
        if self.needs:
            raise Misplaced("names other steps of a group, and this is a whole job", "needs")
        by_variable: dict[str, str] = {}
        for name, param in self.params.items():
            if (other := by_variable.setdefault(name.upper(), name)) != name:
                raise Misplaced(f'would share PARAM_{name.upper()} with "{other}"', "params", name)
            if self.schedule and param.default is None:
                raise Misplaced("needs a default, because the job has a schedule", "params", name)
        return self

    @model_validator(mode="after")
    def _schedules_fire_in_its_zone(self) -> Self:
        for schedule in self.schedule if self.timezone else ():
            try:
                schedule.rule.after(_ANY_RECENT_INSTANT, find_zone(self.timezone or ""))
            except ValueError as error:
                raise Misplaced(str(error), "schedule") from None
        return self


def parse_job(mapping: Any) -> Job:
    _refuse_deep_nesting(mapping)
    return validate(Job, mapping)


def _refuse_deep_nesting(mapping: Any) -> None:
    level = [mapping]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer if isinstance(outer, list) else ())
            if isinstance(inner, dict | list)
        ]
        if not level:
            return
    raise Invalid.listing([((), f"is nested deeper than the limit of {MAX_DEPTH} levels")])
