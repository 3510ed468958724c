"""How a dialect calls operations, and spells the conditions of `run.select` and `job.select`."""

import re
from collections.abc import Callable
from typing import Any

Call = Callable[[str, Any], Any]
Condition = dict[str, Any]


def has(field: str, op: str, value: Any) -> Condition:
    return {"field": field, "op": op, "value": value}


def is_like(field: str, text: str, pattern: str) -> Condition:
    """`text` stands for itself at the `{}` of a pattern such as `%{}%`."""
    return has(field, "like", pattern.format(re.sub(r"[%_\\]", r"\\\g<0>", text)))
