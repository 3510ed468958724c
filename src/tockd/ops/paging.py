"""Pages of things that are listed by name."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import Field

from tockd.model.fields import Shape, Text

T = TypeVar("T")


class ByName(Shape):
    after: Text | None = None  # the last name of the page before
    limit: Annotated[int, Field(ge=1, le=100_000)] | None = None

    def page_of(self, things: list[T], name_of: Callable[[T], str]) -> list[T]:
        if self.after is None and self.limit is None:
            return things
        # Sorted here, since a database's collation need not agree with this comparison.
        return sorted((one for one in things if name_of(one) > (self.after or "")), key=name_of)[: self.limit]
