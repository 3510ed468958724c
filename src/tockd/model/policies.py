"""What a job says about its outcomes: which exit codes count, when to try again, and how long to keep the record."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, WrapValidator, model_validator

from tockd.model.fields import Duration, Ranges, Shape, within
from tockd.model.problems import Misplaced
from tockd.model.states import ABORTED, FAILED, FINAL, SUCCEEDED, State

FIRST_RETRY_DELAY = 1.0
LONGEST_RETRY_DELAY = 3600.0

Lifetime = Annotated[Duration, WrapValidator(lambda value, parse: math.inf if value == "forever" else parse(value))]


class ExitCodes(Shape):
    succeeded: Ranges = Field(default_factory=lambda: [(0, 0)])
    failed: Ranges | None = None  # every other code

    @model_validator(mode="after")
    def _possible_and_distinct(self) -> Self:
        for key, ranges in (("succeeded", self.succeeded), ("failed", self.failed or [])):
            if any(high > 255 for _, high in ranges):
                raise Misplaced("exit codes go from 0 to 255", key)
        for code in range(256 if self.failed else 0):
            if within(code, self.succeeded) and within(code, self.failed or []):
                raise Misplaced(f'{code} is in "succeeded" too', "failed")
        return self

    def state_for(self, exit_code: int) -> State:
        if within(exit_code, self.succeeded):
            return SUCCEEDED
        return FAILED if self.failed is None or within(exit_code, self.failed) else ABORTED


class Retry(Shape):
    times: Annotated[int, Field(ge=0, le=1_000_000)]
    delay: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_count(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"times": value}

    def delay_after(self, failures: int) -> float:
        if self.delay is not None:
            return self.delay
        return min(FIRST_RETRY_DELAY * 2.0 ** min(failures - 1, 32), LONGEST_RETRY_DELAY)


class Keep(Shape):
    succeeded: Lifetime | None = None
    failed: Lifetime | None = None
    aborted: Lifetime | None = None
    cancelled: Lifetime | None = None
    skipped: Lifetime | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _from_one_duration(cls, value: Any, parse: Any) -> Any:
        if isinstance(value, dict):
            return parse(value)
        try:
            return parse(dict.fromkeys(FINAL, value))
        except ValueError:
            raise ValueError(f'wants a duration such as "30d", "forever", or one by outcome; got "{value}"') from None

    def seconds(self, state: State) -> float | None:
        lifetime: float | None = getattr(self, state)
        return self.failed if lifetime is None and state == ABORTED else lifetime
