"""The settings that steer a flow: gates and loops."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tockd.model.actions import Query
from tockd.model.fields import FilledText, Text
from tockd.model.problems import Misplaced
from tockd.model.templates import Expression, TemplateError, truth

MAX_PARALLEL = 10_000

_COUNTS = re.compile(r"(?P<least>[0-9]{1,12})(?:-(?P<most>[0-9]{1,12})|(?P<or_more>\+))?")
_ROWS = re.compile(r"\brows\b")
_ONLY_FOR_FILES = ("sheet", "delimiter", "encoding", "header")


def _fits(rule: str, count: int) -> bool:
    if counts := _COUNTS.fullmatch(rule):
        return int(counts["least"]) <= count and bool(counts["or_more"] or count <= int(counts["most"] or rule))
    return truth(Expression(_ROWS.sub(str(count), rule)).evaluate({}))


def _row_rule(rule: str) -> str:
    if counts := _COUNTS.fullmatch(rule):
        is_sound = _fits(rule, int(counts["least"]))
    else:
        try:
            is_sound = bool(_ROWS.search(rule)) and not Expression(_ROWS.sub("1", rule)).references
        except TemplateError:
            is_sound = False
    if not is_sound:
        wanted = 'a count such as 1, 0-1 or 1+, or an expression that reads only "rows", such as "rows > 2"'
        raise ValueError(f'wants {wanted}; got "{rule[:80]}"')
    return rule


class When(Query):
    """A gate: an expression, a shell command, or a query."""

    expression: FilledText | None = None
    shell: FilledText | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_expression(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"expression": value}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.expression, self.shell, self.query)) != 1:
            raise ValueError("wants an expression, {shell: ...} or {db: ..., query: ...}")
        return self


class Foreach(Query):
    rows: list[Any] | None = None
    file: FilledText | None = None
    glob: FilledText | None = None
    from_: FilledText | None = Field(None, alias="from")
    expect: Annotated[Text, BeforeValidator(str), AfterValidator(_row_rule)] = "0+"
    chunk: Annotated[int, Field(ge=1, le=100_000)] | None = None
    sheet: Text | None = None
    delimiter: Text | None = None
    encoding: Text | None = None
    header: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_rows(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError("wants a list of rows, or one of {file}, {db, query}, {glob}, {from}")
        return {"rows": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.rows, self.file, self.glob, self.from_, self.query)) != 1:
            raise ValueError("wants exactly one of rows, file, query, glob, from")
        for key in _ONLY_FOR_FILES:
            if getattr(self, key) is not None and not self.file:
                raise Misplaced('has a meaning only with "file"', key)
        return self

    def unexpected(self, count: int) -> str | None:
        try:
            fits = _fits(self.expect, count)
        except TemplateError as error:
            return f"expect: {error}"
        return None if fits else f"there {'is 1 row' if count == 1 else f'are {count} rows'}; expected {self.expect}"
