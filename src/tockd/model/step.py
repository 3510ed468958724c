"""A step: one action, or a group of steps."""

import re
import shlex
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from tockd.model.actions import Arguments, FunctionName, Http, Interpreter, Script
from tockd.model.fields import Duration, FilledText, Name, PositiveDuration, Priority, Shape, Text, VariableName
from tockd.model.policies import ExitCodes, Retry
from tockd.model.problems import Misplaced

MAX_STEPS_IN_GROUP = 10_000
_LONGEST_SUMMARY = 80
_TEMPLATE = re.compile(r"\{\{\s*(param|row)s?\.(\w+)\s*\}\}")

ACTIONS = ("shell", "exec", "script", "python", "http", "steps")
_ONLY_FOR = {
    "args": ("python",),
    "kwargs": ("python",),
    "interpreter": ("shell", "script", "python", "steps"),
    "exit_codes": ("shell", "exec", "script", "steps"),
}


class Step(Shape):
    name: Name | None = None
    description: Text | None = None

    shell: FilledText | None = None
    exec: Arguments | None = None
    script: Script | None = None
    python: FunctionName | None = None
    http: Http | None = None
    steps: Annotated[list["Step"], Field(min_length=1, max_length=MAX_STEPS_IN_GROUP)] | None = None
    args: list[Any] | None = None
    kwargs: dict[str, Any] | None = None

    dir: FilledText | None = None
    env: dict[VariableName, Text] | None = None
    interpreter: Interpreter | None = None
    timeout: PositiveDuration | None = None
    grace: Duration | None = None
    retry: Retry | None = None
    on_lost: Literal["abort", "retry"] | None = None
    leftovers: Literal["end", "keep"] | None = None
    exit_codes: ExitCodes | None = None
    queue: Name | None = None
    priority: Priority | None = None

    @property
    def action(self) -> str:
        return next(key for key in ACTIONS if getattr(self, key) is not None)

    @property
    def summary(self) -> str:
        """One printable line that says what it does."""
        if self.steps:
            return f"{len(self.steps)} step{'s' * (len(self.steps) > 1)}"
        if self.http:  # an address's query or user part may hold a token
            url = urlsplit(self.http.url)
            text = f"{self.http.request()['method']} {url.hostname}{url.path}"
        elif self.shell:
            text = re.sub(r"\A#!.*\n", "", self.shell)
        else:
            text = self.python or (self.script.file if self.script else shlex.join(self.exec or ()))
        text = " ".join(text[:1000].split())
        text = text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)
        return text if len(text) <= _LONGEST_SUMMARY else f"{text[: _LONGEST_SUMMARY - 3]}..."

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        given = [key for key in ACTIONS if getattr(self, key) is not None]
        if not given:
            if blank := [key for key in ACTIONS if key in self.model_fields_set]:
                raise Misplaced("is empty", blank[0])
            raise ValueError(f"has nothing to do: give one of {', '.join(ACTIONS)}")
        if len(given) > 1:
            raise Misplaced(f'a step does one thing, and this one has "{given[0]}" too', given[1])
        for key, actions in _ONLY_FOR.items():
            if given[0] not in actions and getattr(self, key) is not None:
                raise Misplaced(f'has no meaning for "{given[0]}"', key)
        return self

    @model_validator(mode="after")
    def _no_template_in_shell(self) -> Self:
        if found := _TEMPLATE.search(self.shell or ""):
            variable = f"{found[1]}_{found[2]}".upper()
            raise Misplaced(f'shell text is not a template: for {found[0]} write "${variable}"', "shell")
        return self

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        seen = set()
        for index, step in enumerate(self.steps or ()):
            if step.name in seen:
                raise Misplaced(f'an earlier step is called "{step.name}" too', "steps", index, "name")
            if step.name:
                seen.add(step.name)
        return self
