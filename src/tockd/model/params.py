"""A job's parameters. They are declared and typed, because an operator's value ends up near a shell."""

import datetime
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tockd.model.fields import Shape, Text
from tockd.model.problems import Misplaced
from tockd.wire.errors import Invalid, did_you_mean

Value = str | int | float | bool

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_WANTED = {"int": "a whole number", "number": "a number", "bool": "true or false", "date": "a date as YYYY-MM-DD"}


def _regular_expression(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


class Param(Shape):
    type: Literal["text", "int", "number", "bool", "date"] = "text"
    choices: Annotated[list[Text], Field(min_length=1)] | None = None
    pattern: Annotated[str, AfterValidator(_regular_expression)] | None = None
    default: Text | None = None
    description: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_default(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"default": value}

    @model_validator(mode="after")
    def _default_fits(self) -> Self:
        try:
            if self.default is not None:
                self.parse(self.default)
        except ValueError as error:
            raise Misplaced(str(error), "default") from None
        return self

    def parse(self, text: str) -> Value:
        if self.choices and text not in self.choices:
            raise ValueError(f'wants one of {", ".join(self.choices)}; got "{text}"{did_you_mean(text, self.choices)}')
        if self.pattern and not re.fullmatch(self.pattern, text):
            raise ValueError(f'wants text that matches {self.pattern}; got "{text}"')
        try:
            return self._typed(text)
        except (ValueError, KeyError):
            raise ValueError(f'wants {_WANTED[self.type]}; got "{text}"') from None

    def _typed(self, text: str) -> Value:
        match self.type:
            case "int":
                return int(text)
            case "number":
                if not math.isfinite(float(text)):
                    raise ValueError(text)
                return int(text) if text.strip().lstrip("+-").isdigit() else float(text)
            case "bool":
                return _TRUTHS[text.strip().lower()]
            case "date":
                return datetime.date.fromisoformat(text.strip()).isoformat()
        return text


def bind_params(declared: Mapping[str, Param], given: Mapping[str, str]) -> dict[str, Value]:
    problems = [
        (("params", name), "the job declares no such parameter" + did_you_mean(name, declared))
        for name in given
        if name not in declared
    ]
    values = {}
    for name, param in declared.items():
        text = given.get(name, param.default)
        try:
            if text is None:
                raise ValueError("has no default, so it needs a value")
            values[name] = param.parse(text)
        except ValueError as error:
            problems.append((("params", name), str(error)))
    if problems:
        raise Invalid.listing(problems)
    return values
