"""Messages: runs that a consumer leases and acknowledges, and a job's `consume`."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from tockd.model.fields import Name, Shape, Text

DEFAULT_REDELIVERIES = 4

Command = Annotated[Text, Field(max_length=10_000)]


class Consume(Shape):
    queue: Name
    parallel: Annotated[int, Field(ge=1, le=10_000)] = 8

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"queue": value}
