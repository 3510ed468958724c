"""A question about runs or jobs: which ones, in what order, and what of each."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, StrictStr, model_validator

from tockd.model.fields import Name, RunId, Shape

MAX_CONDITIONS = 300
MAX_DEPTH = 12
MAX_VALUES = 20_000
MAX_PATTERN_LENGTH = 1000
MAX_ROWS = 100_000

Value = Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)] | StrictStr


class Condition(Shape):
    """One of `all`, `any`, `not`, or a `field` with its `op` and `value`."""

    all: list["Condition"] | None = None
    any: list["Condition"] | None = None
    not_: "Condition | None" = Field(None, alias="not")
    field: Name | None = None
    op: Literal["=", "<", "<=", ">", ">=", "in", "like"] = "="
    value: Value | list[Value] | None = None
    ignore_case: bool = False  # `like` always does

    @property
    def values(self) -> list[int | str]:
        return self.value if isinstance(self.value, list) else [] if self.value is None else [self.value]

    def walk(self, depth: int = 1) -> Iterator[tuple["Condition", int]]:
        yield self, depth
        for inner in self.all or self.any or ([self.not_] if self.not_ else ()):
            yield from inner.walk(depth + 1)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(part is not None for part in (self.all, self.any, self.not_, self.field)) != 1:
            raise ValueError("wants exactly one of all, any, not and field")
        if (self.op == "in") != isinstance(self.value, list) or (self.value is None and self.op != "="):
            raise ValueError('"in" takes a list, "=" one value or null, and the other operators one value')
        if len({type(value) for value in self.values}) > 1:
            raise ValueError("mixes numbers and text")
        texts = [value for value in self.values if isinstance(value, str)]
        if any("\0" in text or text.encode(errors="replace").decode() != text for text in texts):
            raise ValueError("holds a NUL or half of a surrogate pair")
        if self.op == "like" and (not texts or len(texts[0]) > MAX_PATTERN_LENGTH):
            raise ValueError(f"a pattern is text of at most {MAX_PATTERN_LENGTH:,} characters")
        if self.op == "like" and texts[0].replace("\\\\", "").endswith("\\"):
            raise ValueError("a pattern cannot end in a lone backslash")
        return self


class Order(Shape):
    """By a `field`, by whether a condition `holds` (false first), or with neither at random."""

    field: Name | None = None
    holds: Condition | None = None
    numeric: bool = False  # for a key inside JSON, which otherwise sorts as text
    ignore_case: bool = False
    descending: bool = False


class Selection(Shape):
    ids: Annotated[list[RunId], Field(max_length=MAX_ROWS)] | None = None
    where: Condition | None = None
    order: Annotated[list[Order], Field(max_length=30)] = Field(default_factory=list)  # and then by id
    fields: Annotated[list[Name], Field(min_length=1, max_length=60)] = Field(default_factory=lambda: ["id"])
    offset: RunId = 0
    limit: Annotated[int, Field(ge=0, le=MAX_ROWS)] = 50
    count: bool = True  # false saves a second pass, and `total` then counts only to the end of the page

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        roots = [self.where, *(order.holds for order in self.order)]
        found = [pair for root in roots if root for pair in root.walk()]
        if len(found) > MAX_CONDITIONS or any(depth > MAX_DEPTH for _, depth in found):
            raise ValueError(f"the limit is {MAX_CONDITIONS} conditions, nested {MAX_DEPTH} deep")
        if sum(len(condition.values) for condition, _ in found) > MAX_VALUES:
            raise ValueError(f"the limit is {MAX_VALUES:,} values")
        return self
