"""A job: a step with triggers."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from tockd.model import plugins
from tockd.model.actions import Arguments
from tockd.model.batch import BatchSettings
from tockd.model.fields import Name, Shape, Text, VariableName, ZoneName, as_list
from tockd.model.hooks import Hook
from tockd.model.messages import Consume
from tockd.model.modes import Mode
from tockd.model.params import Param
from tockd.model.policies import Keep
from tockd.model.problems import Misplaced, validate
from tockd.model.schedule import Schedule, TimeOfDay
from tockd.model.step import Step
from tockd.model.watch import Watch
from tockd.model.webhook import Webhook
from tockd.wire.errors import Invalid

MAX_DEPTH = 64
# What has a meaning only for a stored job.
_TRIGGER_KEYS = ("schedule", "watch", "webhook", "consume", "after")
STORED_JOB_KEYS = (*_TRIGGER_KEYS, "deadline", "pause_after_failures", "overlap", "owner")


def _one_or_several(shape: type[Shape]) -> Callable[[Any, ValidatorFunctionWrapHandler], Any]:
    def validate_either(value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(value, list):
            return parse(value)
        # Checked alone, so that a fault's path has no index that the user never wrote.
        return [] if value is None else [shape.model_validate(value)]

    return validate_either


class Job(Step):
    labels: dict[Name, Text] | None = None
    params: dict[VariableName, Param] = Field(default_factory=dict)
    timezone: ZoneName | None = None
    schedule: Annotated[list[Schedule], WrapValidator(_one_or_several(Schedule))] = Field(default_factory=list)
    overlap: Literal["skip", "wait", "replace", "allow"] | None = None
    calendar: Name | None = None
    day_starts: TimeOfDay = 0
    after: Annotated[list[Name], BeforeValidator(as_list)] = Field(default_factory=list)
    watch: Annotated[list[Watch], WrapValidator(_one_or_several(Watch))] = Field(default_factory=list)
    webhook: Webhook | None = None
    consume: Consume | None = None
    batch: BatchSettings | None = None
    deadline: TimeOfDay | None = None
    pause_after_failures: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    hooks: Annotated[list[Hook], WrapValidator(_one_or_several(Hook))] = Field(default_factory=list)
    keep: Keep | None = None
    context: Name | None = None
    owner: Name | None = None  # the user that it runs as; only an admin may name another
    group: Name | None = None
    mode: Mode | None = None
    wrapper: Arguments | None = None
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
            if (self.schedule or self.watch or self.after or self.consume) and param.default is None:
                raise Misplaced("needs a default, because the job starts by itself", "params", name)
        return self

    @property
    def is_started_by_after(self) -> bool:
        """Beside another trigger, `after` is only a gate."""
        return bool(self.after) and not (
            self.schedule or self.watch or self.webhook or self.consume or self.plugin_triggers
        )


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
