"""The settings that steer a flow: gates and loops."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tockd.model.actions import Query
from tockd.model.fields import FilledText, Text
from tockd.model.problems import Misplaced

MAX_PARALLEL = 10_000

_EXPECTED = {"0": (0, 0), "0-1": (0, 1), "1": (1, 1), "1+": (1, None), "0+": (0, None)}
_ONLY_FOR_FILES = ("sheet", "delimiter", "encoding", "header")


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
    expect: Annotated[Literal["0", "0-1", "1", "1+", "0+"], BeforeValidator(str)] = "0+"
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
        least, most = _EXPECTED[self.expect]
        fits = count >= least and (most is None or count <= most)
        return None if fits else f"there {'is 1 row' if count == 1 else f'are {count} rows'}; expected {self.expect}"
