"""A step: one action, or a group of steps."""

import re
import shlex
import signal
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tockd.model import plugins
from tockd.model.actions import Approve, Arguments, FunctionName, Http, Interpreter, Mail, Script, Sql, Trigger
from tockd.model.control import MAX_PARALLEL, Foreach, When
from tockd.model.fields import (
    Duration,
    FilledText,
    Load,
    Name,
    PositiveDuration,
    Priority,
    Shape,
    Text,
    VariableName,
    as_list,
)
from tockd.model.params import Param
from tockd.model.policies import ExitCodes, Retry
from tockd.model.problems import Misplaced
from tockd.model.variables import Conditions, Stages

MAX_STEPS_IN_GROUP = 10_000
_LONGEST_SUMMARY = 80

ACTIONS = ("shell", "exec", "script", "python", "http", "sql", "mail", "trigger", "approve", "use", "steps")
_ONLY_FOR = {
    "args": ("python",),
    "kwargs": ("python",),
    "with_": ("use",),
    "interpreter": ("shell", "script", "python", "steps", "use"),
    "stdin": ("shell", "exec", "script"),
    "arguments": ("shell", "script"),
    "script_on_stdin": ("shell", "script"),
    "detach": ("shell",),
    "exit_codes": ("shell", "exec", "script", "steps", "use"),
}
_NOT_WHEN_DETACHED = ("lock", "set", "queue", "exit_codes", "foreach")


def _signal_number(value: Any) -> int:
    text = str(value).strip().upper().removeprefix("SIG")
    number = int(text) if text.isdecimal() and len(text) < 4 else signal.Signals.__members__.get(f"SIG{text}", 0)
    if number not in signal.valid_signals():
        raise ValueError(f'wants a signal\'s name or number, such as INT or 2; got "{str(value)[:80]}"')
    return int(number)


Steps = Annotated[list["Step"], Field(min_length=1, max_length=MAX_STEPS_IN_GROUP)]
Handlers = Annotated[Steps, BeforeValidator(as_list)]


class Use(Shape):
    """A step of the library, copied in when the job was read."""

    name: Text
    params: dict[VariableName, Param] = Field(default_factory=dict)
    step: "Step"


class Step(Shape):
    name: Name | None = None
    description: Text | None = None

    shell: FilledText | None = None
    exec: Arguments | None = None
    script: Script | None = None
    python: FunctionName | None = None
    http: Http | None = None
    sql: Sql | None = None
    mail: Mail | None = None
    trigger: Trigger | None = None
    approve: Approve | None = None
    use: Use | None = None
    steps: Steps | None = None
    plugin: dict[str, dict[str, Any]] | None = Field(None, exclude=True)
    args: list[Any] | None = None
    kwargs: dict[str, Any] | None = None
    with_: dict[VariableName, Text] | None = Field(None, alias="with")
    arguments: list[Text] | None = None
    stdin: Text | None = None
    script_on_stdin: bool | None = None
    detach: bool | None = None
    literal: bool = False

    needs: Annotated[list[Name], BeforeValidator(as_list)] | None = None
    parallel: Annotated[int, Field(ge=1, le=MAX_PARALLEL)] | None = None
    when: When | None = None
    otherwise: Literal["skip", "skip_group", "fail"] | None = None
    foreach: Foreach | None = None
    on_failure: Handlers | None = None
    always: Handlers | None = None
    allow_failure: bool = False

    account: Name | None = None
    dir: FilledText | None = None
    env: dict[VariableName, Text] | None = None
    interpreter: Interpreter | None = None
    timeout: PositiveDuration | None = None
    timeout_signal: Annotated[int, BeforeValidator(_signal_number)] | None = None
    grace: Duration | None = None
    retry: Retry | None = None
    on_lost: Literal["abort", "retry"] | None = None
    leftovers: Literal["end", "keep"] | None = None
    exit_codes: ExitCodes | None = None
    queue: Name | None = None
    priority: Priority | None = None
    load: Load | None = None
    node: Annotated[list[Name], Field(min_length=1, max_length=100), BeforeValidator(as_list)] | None = None
    lock: Annotated[list[Name], BeforeValidator(as_list)] | None = None
    wait_for: Conditions | None = None
    wait_timeout: PositiveDuration | None = None
    on_blocked: Literal["wait", "skip"] | None = None
    set: Stages | None = None

    @property
    def action(self) -> str:
        return self._actions[0]

    @property
    def _actions(self) -> list[str]:
        given = self.__dict__
        return [key for key in (*ACTIONS, "plugin") if given[key] is not None]

    @property
    def summary(self) -> str:
        """One printable line that says what it does."""
        text = " ".join(self._description()[:1000].split())
        text = text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)
        return text if len(text) <= _LONGEST_SUMMARY else f"{text[: _LONGEST_SUMMARY - 3]}..."

    def _description(self) -> str:
        if self.steps:
            return f"{len(self.steps)} step{'s' * (len(self.steps) > 1)}"
        if self.http:  # an address's query or user part may hold a token
            place = re.sub(r"^\w+://([^/]*@)?|[?#].*", "", self.http.url)
            return f"{self.http.request()['method']} {place}"
        if self.shell:
            return re.sub(r"\A#!.*\n", "", self.shell)
        if self.exec:
            return shlex.join(self.exec)
        if self.sql:
            return self.sql.file.file if self.sql.file else self.sql.query or ""
        if self.mail:
            return f"mail to {', '.join(self.mail.to)}"
        if self.trigger:
            return f"trigger {self.trigger.job}"
        if self.use:
            return f"use {self.use.name}"
        return self.script.file if self.script else self.python or next(iter(self.plugin or ()), self.action)

    @classmethod
    def gather_plugins(cls, value: Any, group: str, into: str, given_by_tockd: int = 0) -> Any:
        """Moves the keys that plugins of `group` own under the field `into`."""
        if isinstance(value, dict) and into in value:
            raise Misplaced("unknown key", into)
        if not isinstance(value, dict) or not (strange := value.keys() - _keys_of(cls)):
            return value
        owned: dict[str, Any] = {
            key: {} if value[key] is None else value[key] for key in strange if key in plugins.installed(group)
        }
        for name, settings in owned.items():
            plugins.check_settings(group, name, settings, given_by_tockd)
        return {key: value[key] for key in value if key not in owned} | {into: owned} if owned else value

    @model_validator(mode="before")
    @classmethod
    def _gather_plugin_action(cls, value: Any) -> Any:
        return cls.gather_plugins(value, plugins.ACTIONS, "plugin")

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        given = [name for key in self._actions for name in (self.plugin or () if key == "plugin" else (key,))]
        if not given:
            if blank := [key for key in ACTIONS if key in self.model_fields_set]:
                raise Misplaced("is empty", blank[0])
            raise ValueError(f"has nothing to do: give one of {', '.join(ACTIONS)}")
        if len(given) > 1:
            raise Misplaced(f'a step does one thing, and this one has "{given[0]}" too', given[1])
        for key in self.model_fields_set.intersection(_ONLY_FOR):
            if given[0] not in _ONLY_FOR[key] and getattr(self, key) is not None:
                raise Misplaced(f'has no meaning for "{given[0]}"', key.rstrip("_"))
        if self.script_on_stdin and self.stdin is not None:
            raise Misplaced('cannot stand beside "script_on_stdin"', "stdin")
        if self.parallel and not (self.steps or self.foreach):
            raise Misplaced('has a meaning only with "steps" or "foreach"', "parallel")
        for key in _NOT_WHEN_DETACHED if self.detach else ():
            if getattr(self, key) is not None:
                raise Misplaced('cannot stand beside "detach"', key)
        if self.on_blocked and not (self.lock or self.wait_for):
            raise Misplaced('has a meaning only with "lock" or "wait_for"', "on_blocked")
        if self.otherwise and not self.when:
            raise Misplaced('has a meaning only with "when"', "otherwise")
        return self


@cache
def _keys_of(shape: type[Shape]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in shape.model_fields.items())
