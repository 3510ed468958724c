"""Validation, with each fault told in a user's words: the key, what was wanted, and the nearest spelling."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tockd.wire.errors import Invalid, did_you_mean

MAX_PROBLEMS = 50

ShapeT = TypeVar("ShapeT", bound=BaseModel)

_WANTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "dict": "a mapping",
    "model": "a mapping",
}


class Misplaced(ValueError):
    """A fault that a whole mapping's check finds, and that belongs to one of its keys."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


def validate(shape: type[ShapeT], data: Any, context: object = None) -> ShapeT:
    try:
        return shape.model_validate(data, context=context)
    except ValidationError as error:
        raise Invalid.listing([_problem(shape, detail) for detail in error.errors()[:MAX_PROBLEMS]]) from None
    except UnicodeEncodeError as error:  # pydantic cannot carry a message that quotes such a value
        raise Invalid(error.object.encode(errors="backslashreplace").decode()[:1000]) from None


def _problem(shape: type[BaseModel], detail: ErrorDetails) -> tuple[tuple[str | int, ...], str]:
    path = tuple(part for part in detail["loc"] if part != "[key]")
    kind, given, context = detail["type"], detail["input"], detail.get("ctx", {})
    if kind == "value_error":
        return path + getattr(context["error"], "path", ()), str(context["error"])
    if kind == "extra_forbidden":
        return path, "unknown key" + did_you_mean(str(path[-1]), _keys_at(shape, path[:-1]))
    if kind == "missing":
        return path, "is required"
    if kind == "too_short":
        return path, "is empty"
    if kind == "too_long":
        return path, f"has more than the limit of {context['max_length']:,} entries"
    if kind == "literal_error":
        choices = re.findall("'([^']*)'", context["expected"])
        return path, f"wants one of {', '.join(choices)}; got {_describe(given)}{did_you_mean(str(given), choices)}"
    wanted = _WANTED.get(kind.split("_")[0]) or detail["msg"].removeprefix("Input should be ")
    return path, f"wants {wanted}; got {_describe(given)}"


def _describe(given: Any) -> str:
    if given is None:
        return "nothing"
    if isinstance(given, list | dict):
        return "a list" if isinstance(given, list) else "a mapping"
    return f'"{str(given)[:80]}"'


def _keys_at(shape: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    for part in path:
        if field := shape.model_fields.get(str(part)):
            shape = next(_shapes_in(field.annotation), shape)
    return [field.alias or name for name, field in shape.model_fields.items() if not field.exclude]


def _shapes_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _shapes_in(inner)
